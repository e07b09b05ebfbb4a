# The system that `make bench` installs, with the other recipes as stages.
{ lib, ... }:

{
  imports = [ (import ./generations.nix { inherit lib; }).common ];

  takt = {
    stages = [
      "untuned"
      "thesis"
      "peer"
    ];
    gate.watchdogSeconds = 120;
    guests.plc = {
      # Its driver would keep it interrupting, and each of those reaches the vCPU as an IPI.
      pci = lib.mkForce [ ];
      # A stalled guest will not shut down.
      shutdown.timeoutSeconds = 5;
    };
    # The defaults, in place of what the testbench changes for its scenarios.
    tuning = lib.mapAttrs (_: lib.mkForce) {
      haltPollNs = null;
      hideRcuStalls = false;
      keepHugePagesWhole = false;
    };
  };
}
