{
  description = "A fleet of real-time appliances built with takt";

  # Point this at your copy of takt: a git URL, or `path:` and a folder.
  inputs.takt.url = "flake:takt";
  # takt's own pin is the one that it is tested with.
  inputs.nixpkgs.follows = "takt/nixpkgs";

  outputs =
    {
      self,
      nixpkgs,
      takt,
    }:
    let
      inherit (nixpkgs) lib;
      pkgs = nixpkgs.legacyPackages.x86_64-linux;

      # Colmena's `deployment` options. A host is reached by its name, unless it has a targetHost.
      hosts = {
        line1.tags = [ "canary" ];
        line2.tags = [ "wave1" ];
        line3.tags = [ "wave2" ];
      };
      forEach =
        outputs:
        lib.concatMapAttrs (
          host: _:
          outputs {
            inherit host;
            flake = self;
          }
        ) hosts;
    in
    {
      nixosConfigurations = lib.mapAttrs (
        hostName: _:
        lib.nixosSystem {
          modules = [
            takt.nixosModules.host
            takt.nixosModules.appliance
            takt.nixosModules.disk
            ./line.nix
            { networking = { inherit hostName; }; }
          ];
        }
      ) hosts;

      colmena = takt.lib.hive {
        inherit hosts;
        flake = self;
      };

      packages.x86_64-linux = forEach (it: {
        "${it.host}-iso" = takt.lib.iso it;
        "${it.host}-vm" = takt.lib.vm it;
      });
      checks.x86_64-linux = forEach takt.lib.checks;
      devShells.x86_64-linux.default = pkgs.mkShellNoCC { packages = [ pkgs.colmena ]; };
    };
}
