# A Mercury guest that is never released, with a bridged port as docs/images.md declares one,
# and its card as an ordinary port.
{ lib, ... }:

{
  imports = [ ../../../../modules/appliance.nix ];

  networking.bridges.br0.interfaces = [ "eth0" ];
  systemd.services."takt-release@".enable = false;

  takt.guests.plc = {
    flavor = lib.mkForce "mercury";
    pci = lib.mkForce [
      {
        address = "0000:01:00.0";
        id = "8086:10d3";
      }
    ];
    interfaces = [ { bridge = "br0"; } ];
    controlServices = [ "testbench-control" ];
    config.systemd.services.testbench-control = {
      wantedBy = [ "multi-user.target" ];
      script = "echo outputs are moving";
    };
  };
}
