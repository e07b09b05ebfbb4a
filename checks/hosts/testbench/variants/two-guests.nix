# A second guest takes the card. It has two vCPUs, 2 MiB pages from a named node, and a share.
{ lib, ... }:

{
  takt = {
    machine.cpus = lib.mkForce "0-3";
    guests.plc.pci = lib.mkForce [ ];
    guests.hmi = {
      flavor = "preempt-rt";
      cpus = "2-3";
      # Three spinning vCPUs would leave the emulator no time.
      idle = "halt";
      memoryMiB = 512;
      pageSize = "2M";
      numaNode = 0;
      latency.periodUs = 10000;
      pci = [
        {
          address = "0000:01:00.0";
          id = "8086:10d3";
        }
      ];
      shares.recipes.mountPoint = "/recipes";
      restart.maxStarts = 3;
      consoleLogMiB = 1;
      config =
        { pkgs, ... }:
        {
          boot.kernelModules = [ "e1000e" ];
          environment.systemPackages = [ pkgs.perl ];
        };
    };
  };
}
