# The virtual hardware that guests of every flavor have, and the files behind it.
{
  lib,
  hostName,
  qemu,
  vendor,
  apicVirtualization,
}:
guest:

let
  # 02 marks an address as locally chosen.
  derivedMac =
    index:
    let
      digest = builtins.hashString "sha256" "${hostName}/${guest.name}/${toString index}";
    in
    lib.concatStringsSep ":" ([ "02" ] ++ lib.genList (byte: lib.substring (2 * byte) 2 digest) 5);
  macs = lib.imap0 (
    index: it: lib.toLower (lib.defaultTo (derivedMac index) it.mac)
  ) guest.interfaces;

  # takt finds vCPU threads by name. QEMU 11 names them unasked, and deprecates the option.
  threadNames = lib.optionals (lib.versionOlder qemu.version "12") [
    "-name"
    "${guest.name},debug-threads=on"
  ];

  # microvm.nix's QEMU runner ignores its own hugepageMem.
  memory = [
    "-object"
    (
      "memory-backend-memfd,id=takt-ram,size=${toString guest.memoryMiB}M"
      + lib.optionalString guest.hasHugePages (
        ",hugetlb=on,hugetlbsize=${guest.pageSize},prealloc=on"
        + lib.optionalString (guest.numaNode != null) ",host-nodes=${toString guest.numaNode},policy=bind"
      )
    )
  ]
  ++ lib.optionals guest.hasHugePages [
    "-overcommit"
    ("mem-lock=on" + lib.optionalString (guest.idle == "halt-in-guest") ",cpu-pm=on")
  ];

  # KVM turns AVIC off while the PIT makes up for missed ticks. An image may keep time by them.
  pit = lib.optionals (vendor == "amd" && lib.defaultTo (!guest.isImage) apicVirtualization) [
    "-global"
    "kvm-pit.lost_tick_policy=discard"
  ];

  # takt needs a socket of its own: QMP serves one client, and microvm.qmp is left to other tools.
  pausedUntilPinned = [
    "-S"
    "-qmp"
    "unix:${guest.qmpSocket},server=on,wait=off"
  ];

  # Not microvm.devices: its setup takes whatever card is at the address.
  cards = lib.concatMap (device: [
    "-device"
    (
      "vfio-pci,host=${device.address}"
      # It changes the port's name, which an image may count on.
      + lib.optionalString (device.fieldbus && !guest.isImage) ",acpi-index=${toString device.acpiIndex}"
      + lib.optionalString (device.romFile != null) ",romfile=${device.romFile}"
    )
  ]) guest.pci;

  port = interface: mac: [
    "-netdev"
    "tap,id=${interface.tap},ifname=${interface.tap},script=no,downscript=no"
    "-device"
    "${
      if interface.model == "virtio" then "virtio-net-pci" else interface.model
    },netdev=${interface.tap},mac=${mac},romfile="
  ];

  # QEMU's own work on any file system, and cost the host's kernel nothing.
  diskLimits = lib.optionals (!guest.realTime) [
    "throttling.bps-total=${toString (guest.limits.diskMiBPerSecond * 1048576)}"
    "throttling.iops-total=${toString guest.limits.diskRequestsPerSecond}"
  ];

  # A real-time guest ends instead, and so is pinned, counted and released anew.
  rebootsByItself = lib.optionals (!guest.realTime) [
    "-action"
    "reboot=reset"
  ];

  # Not microvm.shares, which would move the guest to small pages.
  share = tag: it: [
    "-fsdev"
    "local,id=share-${tag},path=${it.folder},security_model=none,multidevs=remap${lib.optionalString it.readOnly ",readonly=on"}${
      lib.concatMapStrings (limit: ",${limit}") diskLimits
    }"
    "-device"
    "virtio-9p-pci,fsdev=share-${tag},mount_tag=${tag}"
  ];
  shares = lib.attrValues guest.shares;

  # pkgs/takt/crates/channel/src/server.rs listens there, and decides the memory's size.
  sharedMemory = folder: device: place: [
    "-chardev"
    "socket,id=takt-${device},path=${folder}/${device}-qemu.sock"
    "-device"
    "ivshmem-doorbell,chardev=takt-${device},vectors=1${place}"
  ];
  # These take the next free slots, and so can move the devices of image.extraQemuArguments.
  channel = lib.optionals guest.channel.enable (
    sharedMemory guest.channelFolder "channel" ""
    ++ lib.optionals guest.channel.doorbell (sharedMemory guest.channelFolder "doorbell" "")
  );

  # In the last free slots, so that no other device gets another address, and with it another name.
  # The supervisor hears of the watchdog's expiry on a monitor of its own, and decides what follows.
  health =
    lib.optionals guest.hasHealthMemory (
      sharedMemory "/run/${guest.runtimeFolder}" "health" ",addr=0x1e"
    )
    ++ lib.optionals guest.health.watchdog [
      "-device"
      "i6300esb,addr=0x1c"
      "-action"
      "watchdog=none"
      "-qmp"
      "unix:/run/${guest.runtimeFolder}/events.qmp,server=on,wait=off"
    ];
in
{
  inherit macs;
  driveLimits = diskLimits ++ lib.optional (diskLimits != [ ]) "throttling.group=disks";
  tpm = null;

  cpu =
    "host,migratable=off,invtsc=on,tsc-deadline=on,pmu=off"
    + lib.optionalString guest.hasHugePages ",kvm-hint-dedicated=on"
    # With MWAIT, the guest's idle driver would take the real core into deep C-states.
    + lib.optionalString (guest.idle == "halt-in-guest") ",monitor=off"
    # Windows then keeps time cheaply, and does not crash when it has had to wait for its CPU.
    + lib.optionalString (guest.isImage && !guest.realTime) ",hv-relaxed=on,hv-time=on"
    # The firmware may put a device's memory at the top of the CPU's addresses. VFIO maps it for the cards,
    # and QEMU aborts if that is beyond the IOMMU, which has 39 bits on many Intel desktops.
    + lib.optionalString (lib.any (
      card: card.gpu || guest.channel.enable || guest.hasHealthMemory
    ) guest.pci) ",host-phys-bits-limit=39";

  # Without a fall back to emulation.
  machineOptions = {
    accel = "kvm";
    mem-merge = "off";
    memory-backend = "takt-ram";
  };

  arguments =
    threadNames
    ++ memory
    ++ pit
    ++ pausedUntilPinned
    ++ cards
    ++ lib.concatLists (lib.zipListsWith port guest.interfaces macs)
    ++ lib.concatLists (lib.mapAttrsToList share guest.shares)
    ++ channel
    ++ health
    ++ import ./ports.nix { inherit lib; } guest
    ++ rebootsByItself;

  firstStartFiles = map (it: {
    kind = "folder";
    path = it.folder;
    seed = lib.mapNullable (seed: "${seed}") it.seed;
  }) (lib.filter (it: it.source == null) shares);

  neededFiles =
    map (it: {
      path = it.folder;
      writable = !it.readOnly;
    }) (lib.filter (it: it.source != null) shares)
    ++ map (path: {
      inherit path;
      writable = true;
    }) guest.serialPorts
    ++ map (path: {
      inherit path;
      writable = false;
    }) (lib.remove null (lib.catAttrs "romFile" guest.pci));
}
