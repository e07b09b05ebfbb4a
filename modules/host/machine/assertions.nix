# Declarations that no machine can satisfy. Each message names the option, its value and the remedy.
{
  config,
  lib,
  options,
  ...
}:

let
  cfg = config.takt;
  inherit (cfg) layout;
  cpuList = import ../../lib/cpus.nix { inherit lib; };
  inherit (import ../../lib/require.nix { inherit lib; }) require;
  inherit (import ../../lib/shapes.nix { inherit lib; }) misfitsOf;

  # The firmware's holes keep about one GiB from becoming a page, and the host needs one.
  hostMemoryMiB = 2048;

  machine = [
    (require (
      layout.machineCpus != [ ]
    ) "takt.machine.cpus" cfg.machine.cpus "is not a CPU list. ${cpuList.syntax}")
    (require (
      layout.machineCpus == [ ] || lib.elem 0 layout.machineCpus
    ) "takt.machine.cpus" cfg.machine.cpus "lacks CPU 0. List all CPUs that 'lscpu' shows online.")
    (require (cfg.guests == { } || layout.realTimeGuests != { }) "takt.guests.*.realTime" false
      "holds for every guest, so there is nothing to tune for. Add a real-time guest, or set takt.enable = false."
    )
    (require (cfg.guests != { }) "takt.guests" { }
      "declares no guest, so there is nothing to tune for. Add one, or set takt.enable = false."
    )
    (require (layout.guestMemoryMiB + hostMemoryMiB <= cfg.machine.memoryMiB) "takt.machine.memoryMiB"
      cfg.machine.memoryMiB
      "cannot hold the guests' ${toString layout.guestMemoryMiB} MiB and ${toString hostMemoryMiB} MiB for the host. Lower takt.guests.<name>.memoryMiB."
    )
  ];

  requireOfIdle = holds: require holds "takt.machine.idleCpus" cfg.machine.idleCpus;
  absentIdle = lib.subtractLists layout.machineCpus layout.idleCpus;
  busyIdle = lib.intersectLists (layout.guestCpus ++ layout.ordinaryCpus) layout.idleCpus;
  idleCpus = [
    (requireOfIdle (
      cpuList.parse (lib.foldl' lib.max 0 layout.machineCpus) cfg.machine.idleCpus != null
    ) "is not a CPU list. ${cpuList.syntax}")
    (requireOfIdle (!lib.elem 0 layout.idleCpus)
      "includes CPU 0, which the host needs for housekeeping. Give the guest a core other than CPU 0's."
    )
    (requireOfIdle (absentIdle == [ ] || layout.machineCpus == [ ])
      "names CPU ${cpuList.format absentIdle}, which is not in takt.machine.cpus. List only CPUs that are online."
    )
    (requireOfIdle (busyIdle == [ ])
      "includes CPU ${cpuList.format busyIdle}, which a guest has. List only the other threads of its cores."
    )
  ];

  # The requirements cannot read such values.
  misfits = lib.flatten [
    (misfitsOf options.takt.machine.cpus cpuList.misfit)
    (misfitsOf options.takt.machine.idleCpus cpuList.misfit)
    (misfitsOf options.takt.machine.memoryMiB "is not a number of MiB. Write it as in 8192.")
    (misfitsOf options.takt.machine.nodeMemoryMiB "is not a list of each node's MiB. Write it as in [ 16384 16384 ].")
    (lib.catAttrs "misfits" (lib.attrValues cfg.guests))
  ];
  checks = if misfits == [ ] then cfg.requirements else misfits;
in
{
  options.takt.requirements = lib.mkOption {
    type = lib.types.listOf lib.types.raw;
    internal = true;
    description = "The assertions that read only takt's own options, and so can decide `isValid`.";
  };
  options.takt.isValid = lib.mkOption {
    type = lib.types.bool;
    internal = true;
    readOnly = true;
    description = ''
      Whether takt is on and its declaration possible. Nothing is derived from an
      impossible one, so that no other module's error hides the assertion.
    '';
  };

  config = {
    takt.requirements = machine ++ idleCpus;
    takt.isValid = cfg.enable && lib.all (it: it.assertion) checks;
    assertions = lib.mkIf cfg.enable checks;
  };
}
