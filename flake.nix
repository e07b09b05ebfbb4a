{
  description = "Turns a PC into a real-time appliance: a PREEMPT_RT host with a pinned Xenomai guest";

  inputs = {
    nixpkgs.url = "github:NixOS/nixpkgs/nixos-26.11";
    microvm = {
      url = "github:microvm-nix/microvm.nix";
      inputs.nixpkgs.follows = "nixpkgs";
    };
    nixos-generators = {
      url = "github:nix-community/nixos-generators";
      inputs.nixlib.follows = "nixpkgs";
      inputs.nixpkgs.follows = "nixpkgs";
    };
  };

  outputs =
    {
      self,
      nixpkgs,
      microvm,
      nixos-generators,
    }:
    let
      system = "x86_64-linux";
      pkgs = nixpkgs.legacyPackages.${system}.extend self.overlays.default;
      forgetful = import ./modules/flake-lib/forgetful.nix { inherit (nixpkgs) lib; };
      isoOf =
        modules:
        forgetful (
          _:
          nixos-generators.nixosGenerate {
            inherit system;
            format = "iso";
            modules = modules ++ [
              self.nixosModules.host
              self.nixosModules.iso
            ];
          }
        );
      plantpc = {
        flake = self;
        host = "plantpc";
      };
      installer = {
        takt.installer = plantpc;
      };
      systemOf = modules: nixpkgs.lib.nixosSystem { modules = [ self.nixosModules.host ] ++ modules; };
      template = path: description: {
        inherit path description;
        welcomeText = ''
          Tell it where takt is: set `inputs.takt.url` in flake.nix to the place that you just named.

          Then describe your machine, and add your SSH key. takt's docs/flake.md goes on from there.
        '';
      };
    in
    {
      overlays.default = final: prev: import ./pkgs/overlay.nix final prev;

      nixosModules = {
        host.imports = [
          microvm.nixosModules.host
          ./modules/host
        ];
        appliance = ./modules/appliance.nix;
        blink = ./guests/blink;
        disk = ./modules/disk.nix;
        iso = ./modules/iso.nix;
        robot = ./guests/robot;
      };

      lib = import ./modules/flake-lib { inherit self nixpkgs; };

      # `nix flake check` goes in this order. It frees the checks' systems, but keeps the hosts, so those come last.
      checks.${system} = import ./checks {
        inherit self pkgs isoOf;
        inherit (nixpkgs) lib;
      };

      packages.${system} = {
        inherit (pkgs) takt xenomai xenomai-mercury;
        # For an image guest, which has no Nix store.
        takt-static = pkgs.pkgsStatic.takt;
        default = pkgs.takt;
        host-iso = isoOf [
          ./hosts/plantpc
          installer
        ];
        sbom = self.lib.sbom plantpc;
        vm = self.lib.vm plantpc;
      };

      nixosConfigurations = {
        plantpc = systemOf [
          ./hosts/plantpc
          {
            image.modules.iso.imports = [
              self.nixosModules.iso
              installer
            ];
          }
        ];
        amdpc = systemOf [ ./hosts/amdpc ];
        hmipc = systemOf [ ./hosts/hmipc ];
        vendorpc = systemOf [ ./hosts/vendorpc ];
      };

      templates = {
        default = template ./hosts/templates/default "A real-time host with one Xenomai guest";
        ethercat = template ./hosts/templates/ethercat "Such a host, whose guest blinks an EtherCAT output";
        fleet = template ./hosts/templates/fleet "Three such hosts, for Colmena and nixos-rebuild";
      };

      devShells.${system} = {
        default = pkgs.callPackage ./checks/shell.nix { };
        cobalt = pkgs.callPackage ./pkgs/xenomai/shell.nix { };
        mercury = pkgs.callPackage ./pkgs/xenomai/shell.nix { xenomai = pkgs.xenomai-mercury; };
      };
      formatter.${system} = pkgs.nixfmt-tree.override { nixfmtPackage = pkgs.nixfmt-rs; };
    };
}
