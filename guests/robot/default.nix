# Makes the guest plc a servo controller. Import it beside guests/plc, in any NixOS flavor.
{ lib, ... }:

{
  takt.guests.plc = {
    channel.enable = true;
    health.cycle = lib.mkDefault true;
    controlServices = [ "takt-robot" ];
    config.imports = [ ./controller.nix ];
  };
}
