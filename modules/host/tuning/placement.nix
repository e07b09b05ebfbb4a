# Units that would run on the guests' CPUs, and cgroups that would keep a guest off them.
{ config, lib, ... }:

let
  cfg = config.takt;
  inherit (cfg.layout) housekeepingCpus isolatedCpus machineCpus;
  inherit (config.systemd) services;
  inherit (import ../../lib/require.nix { inherit lib; }) requireIf verdictsOn;
  cpuList = import ../../lib/cpus.nix { inherit lib; };
  units = import ../../lib/system/units.nix {
    inherit config lib;
    prefix = "";
  };
  chooseHousekeeping = "Choose among ${cpuList.format housekeepingCpus}.";

  requireHousekeeping =
    isCertain: it:
    let
      taken = lib.intersectLists isolatedCpus it.cpus;
    in
    requireIf isCertain (taken == [ ]) it.option it.value
      "puts host threads on the isolated CPU ${cpuList.format taken}. ${chooseHousekeeping}";

  manager = rec {
    option = "systemd.settings.Manager.CPUAffinity";
    value = config.systemd.settings.Manager.CPUAffinity or null;
    cpus = units.cpusIn value;
  };

  # An instance has its template's settings, unless it has its own.
  templateOf = service: "${lib.head (lib.splitString "@" service)}@";
  sliceOf =
    service:
    services.${service}.serviceConfig.Slice or services.${templateOf service}.serviceConfig.Slice
    or "system${lib.optionalString (lib.hasInfix "@" service) "-${lib.removeSuffix "@" (templateOf service)}"}.slice";
  # a-b.slice lies in a.slice.
  holds =
    it: service:
    {
      services = it.name == service || it.name == templateOf service;
      slices = lib.hasPrefix "${it.name}-" "${lib.removeSuffix ".slice" (sliceOf service)}-";
    }
    .${it.kind} or false;

  requireRoomFor =
    isCertain: it: guest:
    requireIf isCertain
      (lib.subtractLists it.cpus guest.cpus == [ ] && !lib.mutuallyExclusive it.cpus housekeepingCpus)
      it.option
      it.value
      "holds guest ${guest.name}, which needs CPU ${cpuList.format guest.cpus} and a housekeeping CPU for QEMU. Remove it: takt keeps the host's services off the guests' CPUs.";

  cgroup =
    isLasting: it:
    let
      guests = lib.filter (guest: holds it "microvm@${guest.name}") (
        lib.attrValues cfg.layout.realTimeGuests
      );
      hasThreads =
        it.kind == "services" || it.name == "user" || lib.any (holds it) (lib.attrNames services);
      # A template's list and its instance's add up.
      isAlone =
        it.kind == "slices"
        || lib.count (other: other.kind == "services" && lib.hasPrefix "microvm@" other.name) allowed == 1;
    in
    if guests != [ ] then
      map (requireRoomFor (isLasting && isAlone) it) guests
    else
      # With a housekeeping CPU among them, a thread keeps the affinity that it inherits.
      requireHousekeeping (isLasting && hasThreads && lib.mutuallyExclusive it.cpus housekeepingCpus) it;

  # The root slice has no cpuset, and a list without a CPU of this machine has no effect.
  inEffect =
    key:
    lib.filter (it: it.name != "-" && !lib.mutuallyExclusive it.cpus machineCpus) (
      units.cpuSettings key
    );
  allowed = inEffect "AllowedCPUs";
in
{
  config = lib.mkIf (cfg.isValid && cfg.stage == null) (verdictsOn [
    (requireHousekeeping true manager)
    (map (it: requireHousekeeping (it.kind == "services") it) (units.cpuSettings "CPUAffinity"))
    (map (cgroup true) allowed)
    (map (cgroup false) (inEffect "StartupAllowedCPUs"))
    (units.requirePresentCpus machineCpus chooseHousekeeping)
  ]);
}
