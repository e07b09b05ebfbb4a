name: Nix
description: Installs Nix, and makes room for kernel builds and images.
runs:
  using: composite
  steps:
    - run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/ghc /opt/hostedtoolcache
      shell: bash
    - uses: cachix/install-nix-action@v31
