# The fixed addresses of a guest's virtual ports.
{ lib, taktGuest, ... }:

let
  fixed = interface: mac: {
    "10-takt-${interface.tap}" = lib.mkIf (interface.address != null) {
      matchConfig.PermanentMACAddress = mac;
      address = [ interface.address ];
      gateway = lib.optional (interface.gateway != null) interface.gateway;
    };
  };
in
{
  systemd.network.networks = lib.mergeAttrsList (
    lib.zipListsWith fixed taktGuest.interfaces taktGuest.hardware.macs
  );
}
