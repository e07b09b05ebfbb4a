"""What holds between the Nix code, the program and the manual. No flake input is needed."""
