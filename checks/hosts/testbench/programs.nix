# The systems of the scenario `update`, in the form of generations.nix. They differ in plc's program.
{ lib }:

let
  small = {
    flavor = "preempt-rt";
    # Two spinning vCPUs would leave the emulator no time.
    idle = "halt";
    latency = {
      maxUs = 3000000;
      periodUs = 1000000;
    };
  };
in
{
  installed = "first";
  common = {
    imports = [ (import ./generations.nix { inherit lib; }).gated ];
    takt = {
      machine.cpus = lib.mkForce "0-2";
      gate.holdOnFailedAudit = true;
      guests.plc = small // {
        # The emulated card's reset would add ten seconds to each of many starts.
        pci = lib.mkForce [ ];
        health.probation = {
          enable = true;
          seconds = 5;
          checks.guard = [
            "/bin/sh"
            "-c"
            "test ! -e /run/guard-is-open"
          ];
        };
      };
      guests.hmi = small // {
        cpus = "2";
        memoryMiB = 512;
        pageSize = "2M";
      };
    };
  };
  changes = lib.genAttrs [ "first" "second" "crashing" "late" ] (import ../guest/cycle.nix);
}
