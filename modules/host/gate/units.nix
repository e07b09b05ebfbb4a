# The units of the boot gate: the trial, two ways out of a trial that is stuck, and a program update.
{ config, lib, ... }:

let
  cfg = config.takt;
  inherit (cfg) gate;
  takt = lib.getExe cfg.package;

  # Beyond all that the gate itself may wait for: three timeouts, each benchmark with
  # its grace, each probation, and the host's own boot.
  deadlineSeconds =
    3 * gate.startTimeoutSeconds
    + benchmarkCount * (gate.durationSeconds * 21 / 20 + 120)
    + lib.foldl' (sum: guest: sum + probationSeconds guest.health) 0 guests
    + 600;
  guests = lib.attrValues cfg.layout.realTimeGuests;
  benchmarkCount = lib.length guests + lib.count (it: it.ethercat.maxRoundTripUs != null) guests;
  probationSeconds =
    health:
    if health.probation.enable then
      health.startSeconds + health.probation.seconds + health.hangSeconds
    else
      0;

  abort = description: reason: {
    inherit description;
    unitConfig.DefaultDependencies = false;
    serviceConfig = {
      Type = "oneshot";
      ExecStart = ''${takt} gate abort --tries ${toString gate.tries} "${reason}"'';
      StandardOutput = "journal+console";
    };
  };

  # The initrd has both as well. On a boot that is not on trial they do nothing.
  waysOut = {
    services = {
      takt-gate-emergency = abort "Leave a trial that fell into emergency mode" "emergency mode" // {
        wantedBy = [ "emergency.target" ];
        # A failed mount asks for that target irreversibly, and until it is reached systemd refuses a reboot.
        after = [ "emergency.target" ];
      };
      takt-gate-deadline = abort "Leave a trial that is stuck" "no verdict in time";
    };
    timers.takt-gate-deadline = {
      # Not timers.target, which a stuck boot may never reach.
      wantedBy = [ "sysinit.target" ];
      unitConfig.DefaultDependencies = false;
      timerConfig = {
        OnBootSec = deadlineSeconds;
        AccuracySec = 1;
      };
    };
  };

  # A gate that has only been switched to starts with the next boot. Its deadline is long past.
  onlyIfBooted.services = lib.genAttrs (lib.attrNames (trial.services // waysOut.services)) (_: {
    unitConfig.ConditionPathExists = "/run/booted-system/etc/systemd/system/takt-gate.service";
  });

  trial.services.takt-gate = {
    description = "Trial of a new system";
    wantedBy = [ "multi-user.target" ];
    requiredBy = [ "boot-complete.target" ];
    # Or the trial would begin in emergency mode, with file systems missing.
    requires = [ "sysinit.target" ];
    wants = [ "takt-apply.service" ];
    after = [
      "basic.target"
      "takt-apply.service"
    ];
    before = [
      "boot-complete.target"
      "shutdown.target"
    ];
    conflicts = [ "shutdown.target" ];
    # With them, multi-user.target would wait for the verdict.
    unitConfig.DefaultDependencies = false;
    restartIfChanged = false;
    serviceConfig = {
      Type = "oneshot";
      RemainAfterExit = true;
      ExecStart = "${takt} gate run";
      # The verdict also goes to whoever stands at the machine.
      StandardOutput = "journal+console";
    };
  };

  update.services.takt-update = {
    description = "Update of the guests' programs";
    restartIfChanged = false;
    serviceConfig = {
      Type = "oneshot";
      ExecStart = "${takt} guest try-update";
      # It may have to stop the guests, and start them again.
      ExecStopPost = "${takt} guest end-update";
      TimeoutStopSec = "1h";
    };
  };
in
{
  config = lib.mkIf (cfg.isValid && gate.enable) {
    systemd = lib.mkMerge [
      trial
      update
      waysOut
      onlyIfBooted
    ];
    boot.initrd.systemd = waysOut // {
      storePaths = [ takt ];
    };
  };
}
