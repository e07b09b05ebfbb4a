{
  lib,
  tuning,
  byVendor,
  ...
}:

let
  inherit (lib) types;
in
{
  # The clock's watchdog would run twice a second, on one CPU after the other.
  forceTsc = {
    default = true;
    stage = "kernel";
    parameters = _: [ "clocksource=tsc" ] ++ lib.optional (!tuning.trustTsc) "tsc=nowatchdog";
    undoneBy = {
      parameters = [ "notsc" ];
      sysfs = ".*/current_clocksource";
    };
    sets = "`clocksource=tsc`, `tsc=nowatchdog`";
    effect = "The kernel does not compare the time stamp counter with another clock on each CPU in turn. The audit wants the TSC in any case.";
    cost = "A counter that goes wrong after boot is not noticed.";
    findings = [ "clock.source" ];
  };
  trustTsc = {
    default = false;
    # options.nix sets it.
    defaultText = "`true` on Intel with `forceTsc`, else `false`";
    stage = "untuned";
    parameters = _: [ "tsc=reliable" ];
    sets = "`tsc=reliable`";
    effect = "The kernel also skips its check at boot that the CPUs' counters agree. Only this stops the timer that, on a processor with `tsc_adjust`, interrupts one CPU after the other every ten minutes, isolated or not. A trial is too short to meet it. On AMD, set it if the audit remarks on `clock.tsc-timer`.";
    cost = "It hides counters that disagree. With `tsc_adjust`, the kernel still aligns the offsets that the firmware gave them.";
    findings = [ "clock.source" ];
  };
  idle = {
    type = types.enum [
      "poll-isolated"
      "poll-all"
      "halt"
    ];
    default = "poll-isolated";
    off = "halt";
    stage = "kernel";
    isLive = true;
    parameters = idle: lib.optional (idle == "poll-all") "idle=poll";
    undoneBy = {
      parameters = [
        "idle=(halt|poll)"
        "cpuidle\\.off=1"
      ];
      sysfs = ".*/pm_qos_resume_latency_us";
    };
    sets = "`pm_qos_resume_latency_us=n/a` on the guests' CPUs; for `poll-all` also `idle=poll`, which takes a reboot";
    effect = "Which host CPUs spin when idle: the guests', if there is a cpuidle driver; all; or none.";
    cost = "Power and heat, for each CPU that spins.";
    findings = [
      "cpuN.resume-latency"
      "parameter.idle"
    ];
  };
  limitCStates = {
    default = true;
    stage = "firmware";
    parameters =
      _:
      lib.optionals (tuning.idle != "poll-all") (
        [ "processor.max_cstate=1" ]
        ++ byVendor {
          intel = [ "intel_idle.max_cstate=0" ];
          amd = [ ];
        }
      );
    sets = "`processor.max_cstate=1`; on Intel `intel_idle.max_cstate=0`";
    effect = "No CPU sleeps deeper than C1, so the shared caches stay awake. Without it only `idle` holds the guests' CPUs.";
    cost = "Power.";
    findings = [
      "parameter.processor.max_cstate"
      "parameter.intel_idle.max_cstate"
    ];
  };
  disablePstateDriver = {
    default = true;
    stage = "firmware";
    parameters =
      _:
      byVendor {
        intel = [ "intel_pstate=disable" ];
        amd = [ "amd_pstate=disable" ];
      };
    sets = "`intel_pstate=disable` or `amd_pstate=disable`";
    effect = "The processor does not choose its own frequency. This alone does not fix it; `fullSpeed` does. Where the firmware has enabled HWP, the kernel keeps its driver, and the audit wants that to hold the guests' CPUs at one frequency.";
    cost = "Power. Some new boards then have no frequency driver, and stay at the firmware's speed.";
    findings = [ "cpu.frequency-driver" ];
  };
  fullSpeed = {
    type = types.enum [
      "all"
      "isolated"
      "none"
    ];
    default = "all";
    off = "none";
    stage = "firmware";
    isLive = true;
    isInRig = false;
    parameters = cpus: lib.optional (cpus == "all") "cpufreq.default_governor=performance";
    undoneBy = {
      options = [
        "powerManagement.cpufreq.max"
        "services.auto-cpufreq.enable"
        "services.cpupower-gui.enable"
        "services.power-profiles-daemon.enable"
        "services.thermald.enable"
        "services.throttled.enable"
        "services.tlp.enable"
      ];
      sysfs = ".*/scaling_(governor|max_freq)";
    };
    sets = "The `performance` governor; for `all` also `cpufreq.default_governor`";
    effect = "Which CPUs keep their highest frequency. On many processors one core's change of frequency stalls the others.";
    cost = "Power.";
    findings = [ "cpuN.governor" ];
  };
  disableTurbo = {
    default = false;
    stage = "firmware";
    isLive = true;
    isInRig = false;
    undoneBy.sysfs = ".*/(boost|no_turbo)";
    sets = "`cpufreq/boost=0`, or `intel_pstate/no_turbo=1`";
    effect = "The frequency does not depend on heat or on the other cores' load. With no frequency driver only the firmware can turn turbo off, and the audit fails until it has.";
    cost = "Peak speed.";
    findings = [
      "cpu.turbo"
      "cpu.no-turbo"
    ];
  };
  pinUncore = {
    default = false;
    stage = "host";
    isLive = true;
    isInRig = false;
    undoneBy.sysfs = ".*/intel_uncore_frequency/.*";
    sets = "Each die's uncore `min_freq_khz` to its `max_freq_khz`";
    effect = "Intel's last-level cache and memory controller keep their highest frequency.";
    cost = "Power. An audit interrupts the first CPU of each die.";
    findings = [ "uncore.DIE" ];
  };
  disableAspm = {
    default = true;
    stage = "host";
    isLive = true;
    undoneBy = {
      options = [ "powerManagement.powertop.enable" ];
      # "off" keeps whatever the firmware has set.
      parameters = [ "pcie_aspm=off" ];
      sysfs = ".*/pcie_aspm/parameters/policy";
    };
    sets = "If a guest has a card, the ASPM policy `performance`. Where the firmware forbids that, 0 in the `link/*_aspm` files of the card and its bridges";
    effect = "PCIe links do not sleep. The audit judges the links to the cards. Where Linux does not show them, the finding is not applicable: turn ASPM off in the firmware.";
    cost = "Power.";
    findings = [ "pcie.aspm" ];
  };
}
