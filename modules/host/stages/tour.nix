# The unit that carries a tour from boot to boot, and the ways out of a stage that is stuck.
{
  config,
  lib,
  pkgs,
  ...
}:

let
  cfg = config.takt;

  # Also without stages: only this unit ends a tour that such a system was installed into.
  step = {
    description = "This boot's part of a tour through the stages";
    wantedBy = [ "multi-user.target" ];
    wants = [ "takt-apply.service" ];
    after = [ "takt-apply.service" ];
    unitConfig = {
      ConditionPathExists = "/var/lib/takt/tours/active";
      RequiresMountsFor = "/var/lib/takt";
    };
    # For the floor, which is measured on the host, and for the events of a day.
    path = [
      pkgs.rt-tests
      pkgs.util-linux
      "/run/current-system/sw"
    ];
    restartIfChanged = false;
    serviceConfig = {
      ExecStart = "${lib.getExe cfg.package} tour step";
      StandardOutput = "journal+console";
    };
  };

  # The boot after a stage is always the full system.
  leaveEmergency.takt-stage-emergency = {
    description = "Leave a stage that fell into emergency mode";
    wantedBy = [ "emergency.target" ];
    unitConfig = {
      DefaultDependencies = false;
      SuccessAction = "reboot-force";
    };
  };
in
{
  config = lib.mkMerge [
    (lib.mkIf cfg.isValid { systemd.services.takt-tour = step; })
    (lib.mkIf (cfg.stage != null) {
      systemd.services = leaveEmergency // {
        takt-tour.unitConfig = {
          FailureAction = "reboot-force";
          JobTimeoutSec = "15min";
          JobTimeoutAction = "reboot-immediate";
        };
      };
      boot.initrd.systemd.services = leaveEmergency;
    })
  ];
}
