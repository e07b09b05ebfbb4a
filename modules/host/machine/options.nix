# What the user declares of the machine. Types are loose, so that assertions can explain a wrong value.
{ lib, ... }:

let
  inherit (lib) mkOption types;
  cpuList = import ../../lib/cpus.nix { inherit lib; };
in
{
  options.takt.machine = {
    vendor = mkOption {
      type = types.enum [
        "intel"
        "amd"
      ];
      description = "Who made the processor.";
    };
    cpus = mkOption {
      inherit (cpuList) type;
      example = "0-5";
      description = "All online CPUs, as `lscpu` shows them. Those that are neither a guest's nor idle do the housekeeping.";
    };
    idleCpus = mkOption {
      inherit (cpuList) type;
      default = [ ];
      example = "10";
      description = "CPUs that are isolated and given to no guest: the SMT siblings of the guests' CPUs.";
    };
    memoryMiB = mkOption {
      type = types.int;
      example = 32768;
      description = "The memory that Linux can use; the installed size will do unless a built-in GPU takes much of it. The host keeps at least 2048 MiB.";
    };
  };
}
