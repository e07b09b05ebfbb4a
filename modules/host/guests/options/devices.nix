# A guest's cards, network ports and shared folders.
{ lib, ... }:

let
  inherit (lib) mkOption types;
  cpuList = import ../../../lib/cpus.nix { inherit lib; };

  card.options = {
    address = mkOption {
      type = types.str;
      example = "0000:03:00.0";
      description = "Where the card is, as `lspci -Dnn` prints it.";
    };
    id = mkOption {
      type = types.str;
      example = "5112:2200";
      description = "Its vendor and device id. The guest does not start with another card at that address.";
    };
    fieldbus = mkOption {
      type = types.bool;
      default = false;
      description = ''
        Whether the card is for the control program alone. A NixOS guest then names its network port
        `fieldbus0`, brings it up, and sends nothing there by itself. An image must see to that on its own.
      '';
    };
    gpu = mkOption {
      type = types.bool;
      default = false;
      description = "Whether it is a [graphics card](ports.md#a-graphics-card), whose large memory needs room that the IOMMU reaches.";
    };
    romFile = mkOption {
      type = with types; nullOr (either str path);
      default = null;
      description = "Firmware that the guest gets in place of the card's own. Built-in graphics often have none.";
    };
  };

  interface.options = {
    bridge = mkOption {
      type = types.str;
      example = "br0";
      description = "The host's bridge that the port is plugged into.";
    };
    model = mkOption {
      type = types.enum [
        "virtio"
        "e1000"
        "e1000e"
      ];
      default = "virtio";
      description = "The network card that the guest sees.";
    };
    address = mkOption {
      type = types.nullOr types.str;
      default = null;
      example = "192.168.10.20/24";
      description = "A NixOS guest's fixed address there, with its prefix length. With null it asks by DHCP.";
    };
    gateway = mkOption {
      type = types.nullOr types.str;
      default = null;
      example = "192.168.10.1";
      description = "The router that goes with `address`.";
    };
    mac = mkOption {
      type = types.nullOr types.str;
      default = null;
      example = "02:00:00:00:00:01";
      description = "Its MAC address. Null derives one from the names of host and guest, so give each host its own name.";
    };
  };

  share.options = {
    source = mkOption {
      type = types.nullOr types.str;
      default = null;
      example = "/var/lib/takt/recipes";
      description = "The host's folder. Null means `/var/lib/takt/guests/NAME/shares/TAG`.";
    };
    seed = mkOption {
      type = with types; nullOr (either str path);
      default = null;
      example = "/var/lib/takt/images/data.tar.gz";
      description = "A tarball that fills the default folder when the guest first starts.";
    };
    readOnly = mkOption {
      type = types.bool;
      default = false;
      description = "Whether the guest may only read it.";
    };
    mountPoint = mkOption {
      type = types.nullOr types.str;
      default = null;
      example = "/var/lib/recipes";
      description = "Where a NixOS guest mounts it. An image mounts the tag itself.";
    };
  };
in
{
  options = {
    pci = mkOption {
      type = types.listOf (types.submodule card);
      default = [ ];
      description = "The cards that go to the guest through VFIO.";
    };
    interrupts = {
      cpus = mkOption {
        type = types.nullOr cpuList.type;
        default = null;
        example = "4";
        description = ''
          The host CPUs that handle the cards' interrupts. Null means any housekeeping CPU. On one of
          the guest's own, each interrupt preempts the vCPU, but never waits for the host's other work.
        '';
      };
      isolate = mkOption {
        type = types.bool;
        default = false;
        description = ''
          Whether those CPUs are isolated, and run nothing else. An interrupt then neither waits for
          the host nor preempts a vCPU.
        '';
      };
      priority = mkOption {
        type = types.int;
        default = 60;
        description = "The FIFO priority of those interrupts' threads. The host's own devices have 50.";
      };
    };
    interfaces = mkOption {
      type = types.listOf (types.submodule interface);
      default = [ ];
      description = "Virtual network ports. QEMU serves them on housekeeping CPUs, so they are not real-time.";
    };
    shares = mkOption {
      type = types.attrsOf (types.submodule share);
      default = { };
      description = "Folders shared over 9p, by mount tag. They are not real-time either.";
    };
    vsockCid = mkOption {
      type = types.nullOr types.int;
      default = null;
      description = "The guest's vsock address. Null takes the lowest free one from 3, in the order of the guests' names.";
    };
  };
}
