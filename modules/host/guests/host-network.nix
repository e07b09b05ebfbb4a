# Which network ports are the host's, so that no guest gets one and the host takes no guest's.
{ config, lib, ... }:

let
  cfg = config.takt;
  inherit (config) networking;
  inherit (cfg.hostNetwork) management declared;

  hasAddress = _: it: it.ipv4.addresses != [ ] || it.ipv6.addresses != [ ];
  cards = lib.concatMap (guest: guest.pci) (lib.attrValues cfg.layout.guests);
in
{
  options.takt.hostNetwork = lib.mkOption {
    type = lib.types.raw;
    internal = true;
    readOnly = true;
    description = "The interfaces that the host's configuration names.";
    default = {
      management = cfg.gate.managementInterface;
      declared = lib.unique (
        lib.attrNames (lib.filterAttrs hasAddress networking.interfaces)
        ++ lib.concatMap (it: it.interfaces) (
          lib.attrValues networking.bridges ++ lib.attrValues networking.bonds
        )
        ++ lib.catAttrs "interface" (lib.attrValues networking.vlans)
      );
    };
  };

  # A lease from the fieldbus would make a card look like the host's. Without a named management
  # port, that look is all that protects the real one from a wrong address.
  config.systemd.network.networks = lib.mkIf (cfg.isValid && management != null && cards != [ ]) {
    # After the ports that NixOS' options and most users configure, and before DHCP on all others.
    "98-takt-cards" = {
      matchConfig = {
        Path = map (card: "pci-${card.address}") cards;
        Name = "!${toString ([ management ] ++ declared)}";
      };
      linkConfig.Unmanaged = true;
    };
  };
}
