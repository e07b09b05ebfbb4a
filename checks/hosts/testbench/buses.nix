# The systems of the scenario `ethercat`, in the form of generations.nix.
{ lib }:

let
  inherit (import ./generations.nix { inherit lib; }) gated withHog;
in
{
  installed = "good";
  common = {
    imports = [
      gated
      ../../../guests/blink
    ];
    takt.machine.cpus = lib.mkForce "0-2";
    takt.guests.plc = {
      # A spinning vCPU would leave the emulator and the slaves no time.
      idle = "halt";
      interrupts = {
        cpus = "2";
        isolate = true;
      };
      # Emulation's noise stays far below one second, and the hog's stalls far above.
      latency = {
        maxUs = 1000000;
        periodUs = 1000000;
      };
      ethercat = {
        slaves = 3;
        cycleUs = 1000000;
        maxRoundTripUs = 1000000;
      };
      config.services.takt-blink = {
        cycleUs = 100000;
        output = {
          vendorId = "0x74616b74";
          productCode = "0x1";
        };
      };
    };
  };
  changes = {
    good = { };
    # Above the card's interrupt, but below a benchmark: the timer is on time, and the bus is not.
    late = withHog 60;
    next.takt.gate.durationSeconds = 5;
  };
}
