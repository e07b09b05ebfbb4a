# An example: a controller, and a Windows HMI beside it. See docs/hmi.md.
{
  imports = [
    ../../modules/appliance.nix
    ../../modules/disk.nix
    ./networks.nix
  ];

  takt = {
    enable = true;
    machine = {
      vendor = "intel";
      cpus = "0-5";
      memoryMiB = 16384;
    };
    guests.plc = {
      flavor = "preempt-rt";
      cpus = "4-5";
      pci = [
        {
          address = "0000:03:00.0";
          id = "8086:1533";
          fieldbus = true;
        }
      ];
      clock.followsHost = true;
    };
    guests.hmi = {
      flavor = "image";
      realTime = false;
      cpus = "2-3";
      memoryMiB = 8192;
      screen.enable = true;
      # A licence dongle, and a scale.
      usb = [ { id = "064f:03e9"; } ];
      serialPorts = [ "/dev/ttyS1" ];
      # Windows may install updates while it shuts down.
      shutdown.timeoutSeconds = 600;
      image = {
        uefi = {
          enable = true;
          secureBoot = true;
        };
        tpm = true;
        disks = [
          {
            name = "windows";
            sizeMiB = 65536;
            bus = "ide";
          }
        ];
        # You copy this to the machine, and remove the line once Windows is installed.
        discs = [ "/var/lib/takt/images/windows.iso" ];
      };
    };
  };

  networking = {
    hostName = "hmipc";
    timeServers = [ "192.168.1.1" ];
  };
  # There is no default password, so add your key before you install.
  users.users.root.openssh.authorizedKeys.keys = [ ];

  system.stateVersion = "26.11";
}
