# Xenomai's Cobalt core on a Dovetail kernel, measured by `latency`.
{
  config,
  lib,
  pkgs,
  taktGuest,
  xenomai,
  ...
}:

let
  inherit (taktGuest.xenomai) drivers kernelSource source;

  ownSources =
    lib.optionalAttrs (source != null) { inherit xenomai; }
    // lib.optionalAttrs (kernelSource != null) { dovetail = kernelSource; };

  # In hexadecimal, with a bit for each vCPU. Cobalt stays off unless it has CPU 0.
  vcpuCount = lib.min 64 (lib.length taktGuest.cpus);
  allVcpus =
    lib.elemAt [ "" "1" "3" "7" ] (lib.mod vcpuCount 4) + lib.strings.replicate (vcpuCount / 4) "f";

  # Two drivers of one card would race for it, so these load only where boot.kernelModules names them.
  rivals = [
    "rt_e1000e"
    "rt_igb"
    "rt_igc"
  ]
  # A guest's own RTDM driver may be for that card.
  ++ lib.optional (drivers != { } && !taktGuest.ethercat.enable) "igc";

  build =
    name: driver:
    config.boot.kernelPackages.callPackage ../../../pkgs/linux-dovetail/rtdm-driver.nix {
      inherit name;
      inherit (driver) src makeFlags;
    };
in
{
  imports = [ ./xenomai.nix ];

  boot = {
    kernelPackages = lib.mkDefault (pkgs.linuxPackages-dovetail.override ownSources);
    # The kernel is lean: it has the virtual hardware built in, and no drivers for real disks.
    initrd.includeDefaultModules = false;
    kernelParams = [
      # Binding to the core grants CAP_SYS_NICE, CAP_IPC_LOCK and CAP_SYS_RAWIO, so the group is
      # nearly root.
      "xenomai.allowed_group=${toString config.users.groups.xenomai.gid}"
      "xenomai.supported_cpus=0x${allVcpus}"
    ];
    extraModulePackages = lib.mapAttrsToList build drivers;
    kernelModules = lib.concatMap (driver: driver.modules) (lib.attrValues drivers);
    blacklistedKernelModules = lib.subtractLists config.boot.kernelModules rivals;
  };

  # The kernel needs the number. This one is the last that NixOS would hand out itself.
  users.groups.xenomai.gid = lib.mkDefault 400;
  services.udev.packages = [ xenomai ];
}
