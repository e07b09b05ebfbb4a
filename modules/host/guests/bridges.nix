# networkd makes a declared bridge, but leaves it down unless some file configures it.
{ config, lib, ... }:

let
  cfg = config.takt;
  used = lib.concatMap (guest: lib.catAttrs "bridge" guest.interfaces) (lib.attrValues cfg.guests);
  bridges = lib.intersectLists used (lib.attrNames config.networking.bridges);
in
{
  config = lib.mkIf (cfg.isValid && bridges != [ ]) {
    # The first file that matches wins, so any of the user's own for a bridge comes before this one.
    systemd.network.networks."zz-takt-bridges" = {
      matchConfig.Name = bridges;
      # With an address here, the guests could reach the host.
      networkConfig = {
        LinkLocalAddressing = "no";
        IPv6AcceptRA = false;
      };
      linkConfig.RequiredForOnline = false;
    };
  };
}
