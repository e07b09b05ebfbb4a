# The guest's side of its supervision.
{
  lib,
  taktGuest,
  utils,
  ...
}:

{
  systemd.services.takt-heartbeat = lib.mkIf taktGuest.health.heartbeat {
    description = "takt's heartbeat, which the host watches";
    wantedBy = [ "sysinit.target" ];
    after = [ "systemd-journald.service" ];
    # From early in the boot until the very end of a shutdown, or those would look like a hang.
    unitConfig = {
      DefaultDependencies = false;
      IgnoreOnIsolate = true;
    };
    startLimitIntervalSec = 0;
    serviceConfig = {
      ExecStart = "${taktGuest.agent} heartbeat${lib.optionalString taktGuest.clock.followsHost " --clock"} -- ${utils.escapeSystemdExecArgs taktGuest.controlServices}";
      Restart = "always";
      OOMScoreAdjust = -1000;
    };
  };

  # With PAT, Linux maps all of the firmware's window for PCI uncached, the shared memory too.
  boot.kernelParams = lib.optional (taktGuest.health.cycle || taktGuest.channel.enable) "nopat";
}
