# Control services wait until the host has kept its system.
{ lib, taktGuest, ... }:

{
  systemd.services = {
    takt-released = {
      description = "The host's release of the control services";
      serviceConfig = {
        Type = "oneshot";
        RemainAfterExit = true;
        ExecStart = "${taktGuest.agent} await-release${lib.optionalString taktGuest.clock.followsHost " --clock"}";
      };
    };
  }
  // lib.genAttrs taktGuest.controlServices (_: {
    requires = [ "takt-released.service" ];
    after = [ "takt-released.service" ];
  });
}
