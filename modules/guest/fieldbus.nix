# The network port of a fieldbus card is up, and sends nothing but what the control program does.
{ lib, taktGuest, ... }:

let
  cards = lib.filter (card: card.fieldbus) taktGuest.pci;
  ports = lib.imap0 (index: _: "fieldbus${toString index}") cards;

  # Not by its id, which an ordinary port beside it may share.
  rename =
    card: port:
    ''SUBSYSTEM=="net", ACTION=="add", ATTRS{acpi_index}=="${toString card.acpiIndex}", NAME="${port}"'';
in
lib.mkIf (cards != [ ]) {
  services.udev.extraRules = lib.concatLines (lib.zipListsWith rename cards ports);

  # The first file that matches wins, and a user's may match every Ethernet port.
  systemd.network.networks."05-takt-fieldbus" = {
    matchConfig.Name = ports;
    networkConfig = {
      LinkLocalAddressing = "no";
      IPv6AcceptRA = false;
      LLDP = false;
      LLMNR = false;
    };
    linkConfig = {
      # Or it would answer for the addresses of the guest's other ports.
      ARP = false;
      RequiredForOnline = false;
    };
  };

  # For a guest without networkd.
  networking.dhcpcd.denyInterfaces = ports;
  boot.kernel.sysctl = lib.genAttrs (map (port: "net.ipv6.conf.${port}.disable_ipv6") ports) (_: 1);
}
