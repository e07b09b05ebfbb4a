# The robot example, with Linux' i2c-stub in place of the PCA9685.
{
  imports = [ ../../../guests/robot ];

  takt.guests.plc.config =
    { pkgs, ... }:
    {
      services.takt-robot = {
        driver = "pca9685";
        device = "SMBus stub";
        joints."2" = {
          minDeg = -45;
          maxDeg = 60.5;
        };
        maxSpeedDegS = 180;
        # Emulation cannot keep a shorter cycle, and stalls for hundreds of milliseconds.
        cycleMs = 10;
        holdAfterMs = 2000;
      };
      systemd.services.takt-robot.serviceConfig.ExecStartPre = [
        "${pkgs.kmod}/bin/modprobe i2c-stub chip_addr=0x40"
      ];
      environment.systemPackages = [
        pkgs.i2c-tools
        pkgs.perl
        pkgs.trace-cmd
      ];
    };
}
