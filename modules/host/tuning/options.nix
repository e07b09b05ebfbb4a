# The options of table/, and the values that they refuse.
{
  config,
  lib,
  options,
  ...
}:

let
  cfg = config.takt;
  inherit (cfg) tuning;
  inherit (import ../../lib/require.nix { inherit lib; }) require requireWithin;
  tunings = import ./table { inherit config lib; };

  option =
    it:
    lib.mkOption (
      {
        inherit (it) type default;
        description = "${it.effect} Cost: ${it.cost}";
      }
      // lib.optionalAttrs (it ? example) { inherit (it) example; }
      // lib.optionalAttrs (it ? presets) { defaultText = it.presets; }
      // lib.optionalAttrs (it ? defaultText) { defaultText = lib.literalMD it.defaultText; }
    );
  hasNoRtLimit = toString (tuning.sysctls."kernel.sched_rt_runtime_us" or null) == "-1";
  # Between the option's default and mkDefault.
  fallbackPriority = 1400;
  # Definitions, so that a user's own entry does not drop the others.
  presets = {
    sysctls = lib.mapAttrs (_: lib.mkDefault) tunings.all.sysctls.presets;
    # The table's are for vCPUs at priority 1.
    kernelThreadPriorities = lib.mapAttrs (
      _: priority: lib.mkDefault (lib.min 99 (priority + highestVcpu - 1))
    ) tunings.all.kernelThreadPriorities.presets;
    # Intel's processors have had tsc_adjust since 2013. On one without, this gains nothing.
    trustTsc = lib.mkOverride fallbackPriority (cfg.machine.vendor == "intel" && tuning.forceTsc);
    workerBudgetUs = lib.mkIf (!hasNoRtLimit) (lib.mkOverride fallbackPriority null);
  };

  requireOf = name: holds: require holds "takt.tuning.${name}" tuning.${name};
  nullOrWithin =
    least: most: name:
    lib.optional (tuning.${name} != null) (
      requireWithin least most "takt.tuning.${name}" tuning.${name}
    );
  onlyOn =
    vendor: name: remedy:
    requireOf name (
      cfg.machine.vendor == vendor || !tunings.active ? ${name}
    ) "is only for ${vendor} processors. ${remedy}";

  sysctl = name: value: [
    (require (
      builtins.match "[a-zA-Z0-9_-]+(\\.[a-zA-Z0-9_-]+)+" name != null
    ) "takt.tuning.sysctls.<name>" name ''is not a sysctl. Write it as in "vm.stat_interval".'')
    (require (value == null || config.boot.kernel.sysctl.${name} or null == null)
      ''boot.kernel.sysctl."${name}"''
      config.boot.kernel.sysctl.${name} or null
      "is also in takt.tuning.sysctls, and two writers defeat a rollback. Set one of them to null."
    )
  ];

  highestVcpu = lib.foldl' lib.max 0 (lib.catAttrs "vcpuPriority" (lib.attrValues cfg.guests));
  threadPriority =
    name: priority:
    let
      requireOfThread = holds: require holds "takt.tuning.kernelThreadPriorities.${name}" priority;
    in
    lib.optionals (priority != null) [
      (requireOfThread (1 <= priority && priority <= 99) "is not a FIFO priority. Use 1 to 99, or null.")
      (requireOfThread (priority > highestVcpu || priority == 99)
        "is not above the vcpuPriority ${toString highestVcpu} of a guest, which would starve that thread and hang the host. Raise it, or lower the guest's."
      )
    ];

  cacheWays = name: ways: [
    (require (cfg.layout.realTimeGuests ? ${name}) "takt.tuning.cacheWays.<name>" name
      "is no guest. Use one of ${lib.concatStringsSep ", " (lib.attrNames cfg.layout.realTimeGuests)}."
    )
    (requireWithin 1 31 "takt.tuning.cacheWays.${name}" ways)
  ];

  hasIdleCpus = cfg.layout.idleCpus != [ ];
  assertions =
    lib.concatLists (
      lib.mapAttrsToList sysctl tuning.sysctls
      ++ lib.mapAttrsToList threadPriority tuning.kernelThreadPriorities
      ++ lib.mapAttrsToList cacheWays tuning.cacheWays
    )
    ++ nullOrWithin 0 5000 "rcuPatienceMs"
    ++ nullOrWithin 10 500 "workerBudgetUs"
    ++ nullOrWithin 0 1000000000 "haltPollNs"
    ++ nullOrWithin 1 100 "hostBandwidthPercent"
    ++ nullOrWithin 1 255 "hostBandwidthGBps"
    ++ [
      (onlyOn "intel" "pinUncore" "Remove it, and fix the fabric's P-state in the firmware.")
      (onlyOn "intel" "hostBandwidthPercent" "Use hostBandwidthGBps.")
      (onlyOn "amd" "hostBandwidthGBps" "Use hostBandwidthPercent.")
      (requireOf "workerBudgetUs" (tuning.workerBudgetUs == null || hasNoRtLimit)
        ''needs takt.tuning.sysctls."kernel.sched_rt_runtime_us" = -1, or the kernel refuses a budget on one CPU. Restore that, or set this to null.''
      )
      (requireOf "idle" (
        tuning.idle != "poll-all" || !hasIdleCpus
      ) ''makes takt.machine.idleCpus spin, which takes half of the guests' cores. Use "poll-isolated".'')
    ];
in
{
  options.takt.tuning = lib.mapAttrs (_: option) tunings.all;

  config = lib.mkIf cfg.isValid {
    inherit assertions;
    takt.tuning = presets;
    warnings =
      lib.optional (options.takt.tuning.workerBudgetUs.highestPrio == fallbackPriority)
        ''takt.tuning.sysctls."kernel.sched_rt_runtime_us" is not -1, so the fair server stays on and can take 50 ms from a guest. Restore it, or set takt.tuning.workerBudgetUs = null.'';

    # Above microvm.nix's default of true, and below the user's own choice.
    hardware.ksm.enable = lib.mkOverride 900 false;
    # Likewise above NixOS' default.
    systemd.settings.Manager.DefaultIPAccounting = lib.mkIf tuning.disableIpAccounting (
      lib.mkOverride 900 false
    );
  };
}
