# The guest has a channel and the robot's controller, and no card.
{ lib, ... }:

{
  imports = [
    ../../guest/arm.nix
    ../../guest/echo.nix
  ];

  takt.guests.plc = {
    pci = lib.mkForce [ ];
    channel.enable = true;
  };
}
