# The guest has one of two identical cards, with its interrupts on the vCPU's CPU.
# ../hardware/twin-cards.json wires the two together.
{ lib, ... }:

{
  takt = {
    machine.memoryMiB = lib.mkForce 6144;
    guests.plc = {
      # The size at which microvm.nix's default board hangs.
      memoryMiB = lib.mkForce 2048;
      pci = lib.mkForce [
        {
          address = "0000:02:00.0";
          id = "8086:10d3";
        }
      ];
      interrupts = {
        cpus = "1";
        priority = 60;
      };
    };
  };
}
