# The guest's virtual hardware, through microvm.nix's options.
{
  config,
  lib,
  pkgs,
  taktGuest,
  ...
}:

let
  inherit (taktGuest) hardware memoryMiB;
  # microvm.nix warns of a hang at this size, which only QEMU's `microvm` board has.
  # It is told another, and QEMU takes the last that it is given.
  drawsWarning = memoryMiB == 2048;

  # Below a plain definition, so that the host's assertion explains the clash. The module
  # system's own error would advise mkForce.
  checked = lib.mkOverride 101;

  # microvm.nix asks for io_uring, whose workers ignore QEMU's affinity and so reach isolated CPUs.
  # The ids are its own: the store takes the first letter.
  inherit (config.microvm) storeOnDisk volumes;
  drives =
    lib.optional storeOnDisk "store"
    ++ lib.zipListsWith (_: letter: "vd${letter}") volumes (
      lib.drop (if storeOnDisk then 1 else 0) lib.lowerChars
    );
  driveSettings = lib.concatMap (
    id:
    lib.concatMap (setting: [
      "-set"
      "drive.${id}.${setting}"
    ]) ([ "aio=threads" ] ++ hardware.driveLimits)
  ) drives;

  mount = tag: share: {
    name = share.mountPoint;
    value = {
      device = tag;
      fsType = "9p";
      options = [
        "trans=virtio"
        "version=9p2000.L"
        "msize=262144"
      ]
      ++ lib.optional share.readOnly "ro";
    };
  };
in
{
  microvm = {
    inherit (hardware) cpu;
    hypervisor = checked "qemu";
    vcpu = checked taktGuest.vcpuCount;
    mem = checked (if drawsWarning then 2046 else memoryMiB);
    vsock.cid = checked taktGuest.vsockCid;
    # pkgs/takt/src/guest/user.rs looks for it.
    binScripts = lib.mkIf hardware.hasOwnUser { own-user = ""; };
    socket = "/run/${taktGuest.runtimeFolder}/microvm.qmp";
    # It would swap in nixpkgs' QEMU for tests.
    optimize.enable = false;
    qemu = {
      package = lib.mkDefault pkgs.qemu_kvm;
      machine = "q35";
      # microvm.nix adds a keyboard controller, and two confuse ACPI.
      machineOpts = hardware.machineOptions // {
        i8042 = "off";
      };
      extraArgs =
        hardware.arguments
        ++ driveSettings
        ++ lib.optionals drawsWarning [
          "-m"
          "2048M"
        ];
    };
  };

  fileSystems = lib.mapAttrs' mount (lib.filterAttrs (_: it: it.mountPoint != null) taktGuest.shares);
}
