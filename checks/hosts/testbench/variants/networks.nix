# The networks of the example `hmipc`, with NixOS in the place of Windows, and time by PTP.
# A second port on each cable plays the rest of the plant.
{ lib, pkgs, ... }:

{
  imports = [
    ../../../../hosts/hmipc/networks.nix
    ../../../../modules/appliance.nix
  ];

  systemd.network = {
    links =
      lib.mapAttrs'
        (
          name: mac:
          lib.nameValuePair "10-${name}" {
            matchConfig.PermanentMACAddress = "02:00:00:00:${mac}";
            linkConfig.Name = name;
          }
        )
        {
          enp1s0 = "01:00";
          far-office = "01:01";
          enp2s0 = "02:00";
          far-plant = "02:01";
        };
    networks."10-far" = {
      name = "far-*";
      linkConfig.Unmanaged = true;
    };
  };
  environment.systemPackages = [ pkgs.linuxptp ];

  takt = {
    machine.memoryMiB = lib.mkForce 6144;
    time.ptp = {
      interface = "enp1s0";
      timestamps = "software";
    };
    # Spinning would leave the emulator no time.
    tuning.idle = "halt";
    guests.plc = {
      pci = lib.mkForce [ ];
      idle = "halt";
      clock = {
        followsHost = true;
        maxSlewPpm = 10000;
      };
    };
    guests.hmi = {
      flavor = "nixos";
      vcpus = 1;
      memoryMiB = 768;
      screen.enable = true;
      shutdown.timeoutSeconds = 300;
      interfaces = lib.mkForce [
        {
          bridge = "cell";
          address = "10.99.0.2/24";
        }
        {
          bridge = "office";
          address = "192.168.20.30/24";
        }
      ];
      config.microvm.volumes = [
        {
          image = "data.img";
          mountPoint = "/data";
          size = 16;
        }
      ];
    };
  };
}
