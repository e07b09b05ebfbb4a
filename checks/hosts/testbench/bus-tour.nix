# The system of `make bench` for the bus: tour.nix with its card, and TuneD as the only rival.
{ lib, ... }:

{
  imports = [ ./tour.nix ];

  takt.stages = lib.mkForce [ "peer" ];
  takt.guests.plc = {
    pci = lib.mkOverride 40 [
      {
        address = "0000:01:00.0";
        id = "8086:10d3";
        fieldbus = true;
      }
    ];
    ethercat = {
      enable = true;
      master = "own";
      slaves = 3;
    };
  };
}
