# A guest of two vCPUs whose program reports its cycle, with all of the supervision on.
{ lib, ... }:

{
  imports = [ (import ../../guest/cycle.nix "steady") ];

  takt = {
    machine.cpus = lib.mkForce "0-2";
    guests.plc = {
      cpus = lib.mkForce "1-2";
      # Two spinning vCPUs would leave the emulator no time.
      idle = "halt";
      restart.maxStarts = 2;
      health = {
        onHang = "restart";
        trace = true;
        watchdog = true;
      };
      config.boot.kernelModules = [ "i6300esb" ];
    };
  };
}
