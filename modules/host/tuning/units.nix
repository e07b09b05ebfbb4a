# What sets the live tunings: at boot, in a switch, and while the machine runs.
{ config, lib, ... }:

let
  cfg = config.takt;
in
{
  config = lib.mkIf cfg.isValid {
    # A check, because only that can stop a switch before it has changed anything, and it
    # runs again when the same switch is repeated. It sorts last, after the checks that can veto.
    system.preSwitchChecks.zz-takt = ''
      ${lib.getExe cfg.package} switch --plan ${cfg.planFile} "''${2-}"
    '';

    systemd.services.takt-apply = {
      description = "Real-time tunings";
      wantedBy = [ "multi-user.target" ];
      # A system that has only been switched to takt is not isolated yet.
      unitConfig.ConditionPathExists = "/run/booted-system/etc/takt/plan.json";
      restartIfChanged = false;
      serviceConfig = {
        Type = "oneshot";
        RemainAfterExit = true;
        ExecStart = "${lib.getExe cfg.package} apply";
      };
    };

    systemd.services.takt-watch = {
      description = "Care of late interrupts, late devices and starving threads";
      wantedBy = [ "multi-user.target" ];
      wants = [ "takt-apply.service" ];
      after = [ "takt-apply.service" ];
      unitConfig = {
        ConditionPathExists = "/run/booted-system/etc/takt/plan.json";
        # The guests outlast a switch that removes takt, and so must this.
        X-StopOnRemoval = false;
      };
      # A switch would otherwise leave a spinning vCPU unwatched for the whole of its activation.
      stopIfChanged = false;
      startLimitIntervalSec = 0;
      serviceConfig = {
        ExecStart = "${lib.getExe cfg.package} watch";
        Restart = "always";
        RestartSec = 5;
      };
    };
  };
}
