# Two ordinary guests beside the controller. The rig puts their files in /var/lib/hmi.
{ lib, ... }:

{
  networking.bridges.cell.interfaces = [ ];
  # As in polling.nix.
  boot.kernelParams = [ "rcutree.jiffies_till_next_fqs=100" ];

  takt = {
    machine.cpus = lib.mkForce "0-2";
    machine.memoryMiB = lib.mkForce 6144;
    guests = {
      plc = {
        pci = lib.mkForce [ ];
        interfaces = [ { bridge = "cell"; } ];
        clock = {
          followsHost = true;
          maxSlewPpm = 10000;
        };
        shares.recipes.source = "/srv/recipes";
      };
      hmi = {
        flavor = "image";
        realTime = false;
        cpus = "2";
        memoryMiB = 512;
        limits.diskMiBPerSecond = 2;
        interfaces = [
          {
            bridge = "cell";
            model = "e1000e";
          }
        ];
        shares.recipes.source = "/srv/recipes";
        screen = {
          enable = true;
          listen = "127.0.0.1:5901";
          passwordFile = "/var/lib/hmi/password";
        };
        # QEMU's reader of smart cards, and whatever is in one port.
        usb = [
          { id = "08E6:4433"; }
          { port = "1-2"; }
        ];
        serialPorts = [ "/dev/ttyS1" ];
        image = {
          uefi.enable = true;
          tpm = true;
          disks = [
            {
              name = "new";
              sizeMiB = 64;
              bus = "ide";
            }
            {
              name = "root";
              file = "/var/lib/hmi/root.ext4";
            }
          ];
          discs = [ "/var/lib/hmi/unsigned.iso" ];
        };
      };
      # Its firmware is all that runs.
      panel = {
        flavor = "image";
        realTime = false;
        vcpus = 1;
        memoryMiB = 256;
        screen.enable = true;
        shutdown.timeoutSeconds = 1;
        image = {
          uefi = {
            enable = true;
            secureBoot = true;
          };
          discs = [
            "/var/lib/hmi/unsigned.iso"
            "/var/lib/hmi/signed.iso"
          ];
        };
      };
    };
  };
}
