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
    inherit (device) fieldbus gpu;
    romFile = lib.mapNullable (it: "${it}") device.romFile;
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
    vcpuCount = lib.defaultTo (if cpus == [ ] then 2 else lib.length cpus) declared.vcpus;
    # An ordinary guest's QEMU and disk cache get more, within a bound.
    countedMiB = declared.memoryMiB + (if declared.realTime then 0 else 512);
    # Null when it is no CPU list.
    isolatedVcpus =
      if !declared.realTime then
        [ ]
      else if declared.isolatedVcpus == null then
        lib.range 1 (lib.length cpus - 1)
      else
        cpuList.parse (lib.length cpus - 1) declared.isolatedVcpus;
    interruptCpus = lib.mapNullable parseCpus declared.interrupts.cpus;
    isolatedInterruptCpus = lib.optionals declared.interrupts.isolate (lib.defaultTo [ ] interruptCpus);
    pci = lib.imap1 cardOf declared.pci;
    vsockCid = derivedCids.${name} or declared.vsockCid;
    usb = map (it: it // { id = lib.mapNullable lib.toLower it.id; }) declared.usb;
    isPinned = declared.realTime && cfg.guestStage.pinned;
    hasHugePages = declared.realTime && cfg.guestStage.tunedQemu;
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
