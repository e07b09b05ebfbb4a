# How the guest tunes itself. Its agent reports the effects, and the host's audit judges them.
{
  config,
  lib,
  taktGuest,
  ...
}:

let
  cpuList = import ../lib/cpus.nix { inherit lib; };
  inherit (taktGuest) isolatedVcpus;
  housekeeping = lib.subtractLists isolatedVcpus (lib.range 0 (lib.length taktGuest.cpus - 1));
in
{
  options.takt.kernelParameters = lib.mkOption {
    type = lib.types.listOf lib.types.str;
    internal = true;
    readOnly = true;
    description = "The kernel parameters that the guest's tuning needs.";
    default =
      # A vCPU that halts leaves its CPU, and pays for coming back.
      lib.optional (taktGuest.idle == "poll") "idle=poll"
      ++ lib.optional taktGuest.disableMitigations "mitigations=off"
      ++ [
        "clocksource=tsc"
        "tsc=nowatchdog"
      ]
      # No nohz_full: for a short periodic loop, stopping and starting the tick costs more than it saves.
      ++ lib.optionals (isolatedVcpus != [ ]) [
        "isolcpus=managed_irq,domain,${cpuList.formatForKernel isolatedVcpus}"
        "irqaffinity=${cpuList.formatForKernel housekeeping}"
        "systemd.cpu_affinity=${cpuList.format housekeeping}"
      ];
  };

  config.boot.kernelParams = config.takt.kernelParameters;
}
