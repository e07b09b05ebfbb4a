# plan.json: all that Nix decided, for takt. pkgs/takt/crates/model/src/plan.rs reads it.
{
  config,
  lib,
  pkgs,
  ...
}:

let
  cfg = config.takt;
  inherit (cfg) layout;
  withoutNulls = lib.filterAttrs (_: value: value != null);
  asData = import ./tuning/as-data.nix {
    inherit lib;
    tunings = (import ./tuning/table { inherit config lib; }).active;
    values = cfg.tuning;
  };

  gate = with config.boot.loader; {
    inherit (cfg.gate) loads tries;
    duration_s = cfg.gate.durationSeconds;
    start_timeout_s = cfg.gate.startTimeoutSeconds;
    checks = withoutNulls cfg.gate.checks;
    watchdog_s = cfg.gate.watchdogSeconds;
    accept_emulated = cfg.gate.acceptEmulated;
    trusts_other_machine = !cfg.gate.holdOnOtherMachine;
    holds_on_failed_audit = cfg.gate.holdOnFailedAudit;
    menu_limit = systemd-boot.configurationLimit;
    esp = efi.efiSysMountPoint;
    boot_partition = lib.defaultTo efi.efiSysMountPoint systemd-boot.xbootldrMountPoint;
  };

  live = with cfg.tuning; {
    sysctls = lib.mapAttrs (_: toString) (withoutNulls sysctls);
    # Also with "poll-all", which needs a reboot: until then the CPUs must keep polling.
    poll_isolated_cpus = idle != "halt";
    ignore_corrected_errors = ignoreCorrectedErrors;
    kernel_thread_priorities = withoutNulls kernelThreadPriorities;
    full_speed = fullSpeed;
    disable_turbo = disableTurbo;
    pin_uncore = pinUncore;
    disable_aspm = disableAspm;
    leave_ksm = !disableKsm;
    leave_workqueues = !confineWorkqueues;
    hide_rcu_stalls = hideRcuStalls;
    hold_timestamps = holdTimestamps;
    keep_huge_pages_whole = keepHugePagesWhole;
    halt_poll_ns = haltPollNs;
    cache_ways = cacheWays;
    host_bandwidth = if hostBandwidthGBps != null then 8 * hostBandwidthGBps else hostBandwidthPercent;
  };

  guestsOf = import ./guests/plan.nix { inherit config lib; };

  plan =
    lib.optionalAttrs (layout.ordinaryGuests != { }) {
      ordinary_guests = guestsOf layout.ordinaryGuests;
    }
    // {
      format = "takt-plan";
      version = 1;
      boot =
        asData.boot
        // lib.optionalAttrs (layout.ordinaryCpus != [ ]) { ordinary_cpus = layout.ordinaryCpus; }
        // {
          inherit (cfg.machine) vendor;
          isolated_cpus = layout.isolatedCpus;
          housekeeping_cpus = layout.housekeepingCpus;
          huge_pages_1gib = cfg.hugePages1GiB;
          kernel = "${config.boot.kernelPackages.kernel}";
          initrd = "${config.system.build.initialRamdisk}";
          kernel_parameters = config.boot.kernelParams;
          kernel_modules = config.boot.kernelModules;
          memory_mib = cfg.machine.memoryMiB;
          worker_budget_us = cfg.tuning.workerBudgetUs;
          inherit (cfg) stage;
        };
      live = live // asData.live;
      guests = guestsOf layout.realTimeGuests;
      gate = if cfg.gate.enable then gate else null;
      programs = {
        stress_ng = lib.getExe pkgs.stress-ng;
        nix_env = lib.getExe' config.nix.package "nix-env";
      };
    };

  planFile = pkgs.writeTextFile {
    name = "takt-plan.json";
    text = builtins.toJSON plan;
    checkPhase = ''${lib.getExe cfg.package} check-plan "$target"'';
  };

  internal =
    description:
    lib.mkOption {
      inherit description;
      type = lib.types.raw;
      internal = true;
      readOnly = true;
    };
in
{
  options.takt = {
    plan = internal "The content of /etc/takt/plan.json.";
    planFile = internal "The plan in the Nix store.";
  };

  config = lib.mkIf cfg.isValid {
    takt = { inherit plan planFile; };
    environment.etc."takt/plan.json".source = planFile;
  };
}
