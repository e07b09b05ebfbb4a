# The host's kernel and its command line.
{
  config,
  lib,
  pkgs,
  ...
}:

let
  cfg = config.takt;
  cpuList = import ../../lib/cpus.nix { inherit lib; };
  tunings = import ./table { inherit config lib; };
  inherit (cfg.layout) housekeepingCpus;
  isolated = cpuList.formatForKernel cfg.layout.isolatedCpus;

  isolation = lib.optionals (cfg.layout.isolatedCpus != [ ] && !cfg.followsRecipe) [
    "isolcpus=${lib.optionalString cfg.tuning.isolateManagedIrqs "managed_irq,"}domain,${isolated}"
    "irqaffinity=${cpuList.formatForKernel housekeepingCpus}"
    # Here and not in system.conf, which a live switch would reload before the isolation changes.
    "systemd.cpu_affinity=${cpuList.format housekeepingCpus}"
  ];
in
{
  options.takt.kernelParameters = lib.mkOption {
    type = lib.types.listOf lib.types.str;
    internal = true;
    readOnly = true;
    description = "The kernel parameters that the tunings need.";
  };

  config = lib.mkIf cfg.isValid {
    takt.kernelParameters =
      isolation
      ++ lib.concatLists (lib.mapAttrsToList (name: it: it.parameters cfg.tuning.${name}) tunings.active)
      # AMD's is on by default.
      ++ lib.optional (cfg.machine.vendor == "intel") "intel_iommu=on";

    boot = {
      kernelPackages = lib.mkDefault pkgs.linuxPackages-rt;
      kernelParams = cfg.kernelParameters;
      kernelModules = [
        "kvm-${cfg.machine.vendor}"
      ]
      # For the SMI counter. Loading it later would interrupt the guests.
      ++ lib.optional (cfg.machine.vendor == "intel") "msr"
      ++ lib.optionals cfg.tuning.preloadUsbStorage [
        "nls_cp437"
        "nls_iso8859-1"
        "sd_mod"
        "uas"
        "usb_storage"
        "vfat"
      ];
    };
  };
}
