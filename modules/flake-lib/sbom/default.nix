# A CycloneDX bill of materials for a host and its guests. docs/lifecycle.md explains it.
{ config, pkgs, ... }:

let
  inherit (pkgs) lib;

  partOf =
    name: system: kernel:
    let
      closure = pkgs.closureInfo {
        rootPaths = [
          system.system.build.toplevel
          kernel
        ];
      };
    in
    {
      inherit name;
      version = system.system.nixos.label;
      kernel = "${kernel}";
      paths_file = "${closure}/store-paths";
    };
  guestOf =
    name: guest:
    let
      system = config.microvm.vms.${name}.config.config;
    in
    if guest.flavor == "image" then { inherit name; } else partOf name system system.microvm.kernel;

  facts = {
    takt_version = config.takt.package.version;
    cargo_lock = "${../../../pkgs/takt/Cargo.lock}";
    host = partOf config.networking.hostName config config.boot.kernelPackages.kernel;
    guests = lib.mapAttrsToList guestOf config.takt.guests;
  };
  python = pkgs.python3.withPackages (it: [
    it.cyclonedx-python-lib
    it.jsonschema
  ]);
in
pkgs.runCommand "${config.networking.hostName}.cdx.json" { facts = builtins.toJSON facts; } ''
  ${lib.getExe python} ${./write.py} "$facts" > $out
''
