# An example: a controller's image runs unchanged, as its vendor ships it. See docs/images.md.
{
  imports = [
    ../../modules/appliance.nix
    ../../modules/disk.nix
  ];

  takt = {
    enable = true;
    machine = {
      vendor = "intel";
      cpus = "0-3";
      memoryMiB = 8192;
    };
    guests.plc = {
      flavor = "image";
      cpus = "3";
      memoryMiB = 2048;
      pci = [
        {
          address = "0000:03:00.0";
          id = "5112:2200";
          fieldbus = true;
        }
      ];
      interfaces = [
        {
          bridge = "br0";
          model = "e1000";
        }
      ];
      # It has nothing of takt's inside, so only a watchdog that it feeds can show a hang.
      health = {
        watchdog = true;
        onHang = "restart";
        probation.enable = true;
      };
      # You copy these to the machine. Below /var/lib/takt they outlast a reinstall.
      image = {
        core = "cobalt";
        machine = "pc";
        kernel = "/var/lib/takt/images/bzImage";
        commandLine = "root=/dev/sda rw console=ttyS0 idle=poll";
        disks = [
          {
            name = "root";
            file = "/var/lib/takt/images/rootfs.ext4";
            bus = "ide";
          }
        ];
        access = "console";
        login.passwordFile = "/var/lib/takt/images/password";
      };
    };
    gate.managementInterface = "enp1s0";
  };

  networking = {
    hostName = "vendorpc";
    # The guest's programming port, on a card of its own.
    bridges.br0.interfaces = [ "enp2s0" ];
  };
  # There is no default password, so add your key before you install.
  users.users.root.openssh.authorizedKeys.keys = [ ];

  system.stateVersion = "26.11";
}
