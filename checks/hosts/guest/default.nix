# The guest of the tests: PREEMPT_RT, with a network card standing in for a fieldbus card.
{ lib, ... }:

{
  takt.guests.plc = {
    flavor = "preempt-rt";
    memoryMiB = 1024;
    # Emulation cannot keep a shorter period.
    latency.periodUs = lib.mkDefault 10000;
    config.boot.kernelModules = [ "e1000e" ];
  };
}
