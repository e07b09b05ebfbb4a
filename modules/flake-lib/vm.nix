# Fits a host into QEMU: the same kernels, tunings and guests, without what only its hardware has.
{
  # The host's own configuration.
  declared,
  # The vendor of the computer that runs QEMU, to use its nested KVM. Null emulates.
  kvm,
}:
{ lib, ... }:

let
  inherit (declared.takt) layout;
  isEmulated = kvm == null;
  # Above the user's own mkForce.
  impose = lib.mapAttrs (_: lib.mkOverride 40);

  cpuCount = lib.foldl' lib.max 0 layout.machineCpus + 1;
  # Only memory above the first 2 GiB has whole 1 GiB pages to give.
  memoryMiB = 3072 + (layout.guestMemoryMiB + 1023) / 1024 * 1024;

  guest =
    _: it:
    impose {
      pci = [ ];
      serialPorts = [ ];
      numaNode = null;
    }
    // {
      interrupts = impose {
        cpus = null;
        isolate = false;
      };
      ethercat = impose {
        enable = false;
        maxRoundTripUs = null;
      };
      # Emulation cannot keep a shorter period.
      latency = lib.mkIf (isEmulated && it.realTime) (impose {
        periodUs = 10000;
      });
    };
in
{
  imports = [ ./emulated.nix ];

  takt = {
    machine = impose {
      # QEMU emulates AMD's virtualisation only.
      vendor = if isEmulated then "amd" else kvm;
      cpus = "0-${toString (cpuCount - 1)}";
      inherit memoryMiB;
      nodeMemoryMiB = [ ];
    };
    guests = lib.mapAttrs guest declared.takt.guests;
    # QEMU boots the kernel directly, so there is no other entry to choose or to go back to.
    gate = impose { enable = false; };
    time.ptp = impose { interface = null; };
    stages = lib.mkOverride 40 [ ];
    tuning = impose {
      # Virtual CPUs read their counters too far apart for the kernel's check.
      trustTsc = true;
      apicVirtualization = null;
      cacheWays = { };
      hostBandwidthGBps = null;
      hostBandwidthPercent = null;
      pinUncore = false;
    };
  };

  # A virtual CPU takes none.
  hardware.cpu = lib.genAttrs [ "amd" "intel" ] (_: impose { updateMicrocode = false; });

  networking.bridges = lib.mapAttrs (_: _: impose { interfaces = [ ]; }) declared.networking.bridges;

  virtualisation = {
    cores = cpuCount;
    memorySize = memoryMiB;
    # It is sparse, and takes the guests' copies of their disks.
    diskSize = lib.mkDefault 16384;
    # Without a gate the control services start, and must not reach the real plant.
    restrictNetwork = lib.mkDefault true;
    qemu.options =
      if isEmulated then
        [
          "-machine q35,accel=tcg"
          "-cpu max,la57=off,invtsc=on,x-force-features=on"
          # A disk's second queue has been seen to lose its interrupt under emulation.
          "-global virtio-blk-device.num-queues=1"
        ]
      else
        [
          "-machine q35,accel=kvm"
          "-cpu host,invtsc=on"
        ];
  };
}
