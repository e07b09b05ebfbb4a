# Each guest's declaration, with all that follows from it.
{
  lib,
  cfg,
  parseCpus,
}:

let
  cpuList = import ../../lib/cpus.nix { inherit lib; };

  cardOf = index: device: {
    # sysfs names a device in lower case, with its domain.
    address = lib.toLower (
      lib.optionalString (builtins.match "[^:]*:[^:]*" device.address != null) "0000:" + device.address
    );
    id = lib.toLower device.id;
    inherit (device) fieldbus;
    # The guest's firmware passes this number on, so that the guest can tell its cards apart.
    acpiIndex = index;
  };

  # 0 to 2 are reserved.
  freeCids = lib.subtractLists (lib.catAttrs "vsockCid" (lib.attrValues cfg.guests)) (
    lib.range 3 (3 + lib.length (lib.attrNames cfg.guests))
  );
  withoutCid = lib.attrNames (lib.filterAttrs (_: guest: guest.vsockCid == null) cfg.guests);
  derivedCids = lib.listToAttrs (lib.zipListsWith lib.nameValuePair withoutCid freeCids);

  hugePageKiB = {
    "1G" = 1048576;
    "2M" = 2048;
  };
in
lib.mapAttrs (
  name: declared:
  declared
  // rec {
    inherit name declared;
    isImage = declared.flavor == "image";
    # Its row in the table of flavors. An image has none.
    traits = (import ../../guest/flavors).${declared.flavor} or null;
    cpus = parseCpus declared.cpus;
    # Null when it is no CPU list.
    isolatedVcpus =
      if declared.isolatedVcpus == null then
        lib.range 1 (lib.length cpus - 1)
      else
        cpuList.parse (lib.length cpus - 1) declared.isolatedVcpus;
    interruptCpus = lib.mapNullable parseCpus declared.interrupts.cpus;
    isolatedInterruptCpus = lib.optionals declared.interrupts.isolate (lib.defaultTo [ ] interruptCpus);
    pci = lib.imap1 cardOf declared.pci;
    vsockCid = derivedCids.${name} or declared.vsockCid;
    hasHugePages = cfg.guestStage.tunedQemu;
    hasHealthMemory = declared.health.heartbeat || declared.health.cycle;
    pageKiB = hugePageKiB.${declared.pageSize};

    runtimeFolder = "takt-guests/${name}";
    qmpSocket = "/run/${runtimeFolder}/takt.qmp";
    channelFolder = "/run/takt-channels/${name}";
    stateFolder = "/var/lib/takt/guests/${name}";

    interfaces = lib.imap0 (
      index: interface: interface // { tap = "tap${toString vsockCid}-${toString index}"; }
    ) declared.interfaces;
    shares = lib.mapAttrs (
      tag: share: share // { folder = lib.defaultTo "${stateFolder}/shares/${tag}" share.source; }
    ) declared.shares;
  }
) cfg.guests
