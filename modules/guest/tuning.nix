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
        (if taktGuest.polling then "tsc=reliable" else "tsc=nowatchdog")
      ]
      # Only then: a cycle that sleeps would stop and start the tick each time.
      ++ lib.optionals taktGuest.polling [
        "nohz_full=${cpuList.formatForKernel isolatedVcpus}"
        "rcu_nocbs=${cpuList.formatForKernel isolatedVcpus}"
        "rcutree.nohz_full_patience_delay=1000"
        "kfence.sample_interval=0"
        # Each of these two has a timer on every vCPU.
        "mce=ignore_ce"
        "nowatchdog"
      ]
      ++ lib.optionals (isolatedVcpus != [ ]) [
        "isolcpus=managed_irq,domain,${cpuList.formatForKernel isolatedVcpus}"
        "irqaffinity=${cpuList.formatForKernel housekeeping}"
        "systemd.cpu_affinity=${cpuList.format housekeeping}"
      ];
  };

  config = {
    boot.kernelParams = config.takt.kernelParameters;
    # takt_health.h reads it.
    systemd.services = lib.mkIf taktGuest.polling (
      lib.genAttrs taktGuest.controlServices (_: {
        environment.TAKT_POLLING = "1";
      })
    );
  };
}
