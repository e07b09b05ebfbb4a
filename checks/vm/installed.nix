# The testbench on a disk with systemd-boot, and the other systems of a family in its store.
family:
{
  config,
  extendModules,
  lib,
  ...
}:

let
  inherit (import ../hosts/testbench/${family}.nix { inherit lib; }) changes common installed;
  others = removeAttrs changes [ installed ];
  forgetful = import ../../modules/flake-lib/forgetful.nix { inherit lib; };
  systemOf =
    generation:
    forgetful (
      _: (extendModules { modules = [ { inherit generation; } ]; }).config.system.build.toplevel
    );
  when = generation: lib.mkIf (config.generation == generation);
in
{
  imports = [ common ];

  options.generation = lib.mkOption {
    type = lib.types.str;
    default = installed;
    description = "Which system of the family this is.";
  };

  config = lib.mkMerge (
    lib.mapAttrsToList when changes
    ++ [
      # Not as its dependencies, by which it would differ from them in more than a program.
      (when installed {
        virtualisation.additionalPaths = lib.attrValues config.system.build.generations;
      })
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
