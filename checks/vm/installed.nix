# The testbench on a disk with systemd-boot, and the other generations in its store.
{
  config,
  extendModules,
  lib,
  ...
}:

let
  generations = import ../hosts/testbench/generations.nix { inherit lib; };
  installed = "offline";
  others = removeAttrs generations.changes [ installed ] // {
    good = { };
  };
  forgetful = import ../../modules/flake-lib/forgetful.nix { inherit lib; };
  systemOf =
    generation:
    forgetful (
      _: (extendModules { modules = [ { inherit generation; } ]; }).config.system.build.toplevel
    );
  when = generation: lib.mkIf (config.generation == generation);
in
{
  imports = [ generations.good ];

  options.generation = lib.mkOption {
    type = lib.types.str;
    default = installed;
    description = "Which system of checks/hosts/testbench/generations.nix this is.";
  };

  config = lib.mkMerge (
    lib.mapAttrsToList when generations.changes
    ++ [
      (when installed { system.extraDependencies = lib.attrValues config.system.build.generations; })
      {
        # Only their paths, so that each can leave the evaluator's memory before the next.
        system.build.generations = lib.mapAttrs (name: _: "${systemOf name}") others;
        # nixpkgs makes the disk just large enough, and a full disk fails the audit.
        boot.growPartition = true;
        virtualisation = {
          diskSize = 16384;
          fileSystems."/".autoResize = true;
          useBootLoader = true;
          useEFIBoot = true;
        };
      }
    ]
  );
}
