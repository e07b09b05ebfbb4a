# What follows from the declaration: who gets which CPUs, pages and devices.
{ config, lib, ... }:

let
  cfg = config.takt;
  cpuList = import ../../lib/cpus.nix { inherit lib; };

  # What does not parse counts as no CPUs here, and fails an assertion.
  parse = lastCpu: value: lib.defaultTo [ ] (cpuList.parse lastCpu value);
  machineCpus = parse null cfg.machine.cpus;
  parseCpus = parse (lib.foldl' lib.max 0 machineCpus);

  guests = import ../guests/layout.nix { inherit lib cfg parseCpus; };
  realTimeGuests = lib.filterAttrs (_: guest: guest.realTime) guests;
  ordinaryGuests = lib.filterAttrs (_: guest: !guest.realTime) guests;
  cpusOf = some: lib.concatMap (guest: guest.cpus) (lib.attrValues some);
  guestCpus = cpusOf realTimeGuests;
  ordinaryCpus = cpusOf ordinaryGuests;
  idleCpus = parseCpus cfg.machine.idleCpus;
  interruptCpus = lib.unique (lib.concatMap (it: it.isolatedInterruptCpus) (lib.attrValues guests));
  isolatedCpus = lib.optionals cfg.isolatesCpus (
    lib.sort lib.lessThan (guestCpus ++ interruptCpus ++ idleCpus)
  );
  guestMemoryMiB = lib.foldl' (sum: guest: sum + guest.countedMiB) 0 (lib.attrValues guests);
in
{
  options.takt.layout = lib.mkOption {
    type = lib.types.raw;
    internal = true;
    readOnly = true;
    description = "The facts that the other modules derive their settings from.";
  };

  config.takt.layout = {
    inherit
      guests
      guestCpus
      guestMemoryMiB
      idleCpus
      isolatedCpus
      machineCpus
      ordinaryCpus
      ordinaryGuests
      realTimeGuests
      ;
    housekeepingCpus = lib.subtractLists (isolatedCpus ++ ordinaryCpus) machineCpus;
  };
}
