{
  description = "A real-time appliance built with takt";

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
      plantpc = {
        flake = self;
        host = "plantpc";
      };
    in
    {
      nixosConfigurations.plantpc = nixpkgs.lib.nixosSystem {
        modules = [
          takt.nixosModules.host
          takt.nixosModules.appliance
          takt.nixosModules.disk
          ./plantpc.nix
        ];
      };

      packages.x86_64-linux = {
        iso = takt.lib.iso plantpc;
        sbom = takt.lib.sbom plantpc;
        vm = takt.lib.vm plantpc;
      };
      checks.x86_64-linux = takt.lib.checks plantpc;
    };
}
