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
  # An ordinary guest with nothing to boot, which each trial waits for.
  panel.takt.guests.panel = {
    flavor = "image";
    realTime = false;
    requiredInTrials = true;
    vcpus = 1;
    memoryMiB = 32;
    shutdown.timeoutSeconds = 1;
    image.disks = [
      {
        name = "empty";
        sizeMiB = 1;
      }
    ];
  };
in
{
  installed = "first";
  common = {
    imports = [
      (import ./generations.nix { inherit lib; }).gated
      panel
    ];
    takt = {
      machine.cpus = lib.mkForce "0-2";
      machine.memoryMiB = lib.mkForce 4160;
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
