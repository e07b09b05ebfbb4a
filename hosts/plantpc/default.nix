# The machine of Halil Pamuk's thesis: six Intel cores and a VARAN manager card.
{
  imports = [
    ../../guests/plc
    ../../modules/appliance.nix
    ./hardware.nix
  ];

  takt = {
    enable = true;
    machine = {
      vendor = "intel";
      cpus = "0-5";
      memoryMiB = 32768;
    };
    guests.plc = {
      cpus = "4";
      pci = [
        {
          address = "0000:03:00.0";
          id = "5112:2200";
          fieldbus = true;
        }
      ];
    };
  };

  networking.hostName = "plantpc";
  # There is no default password, so add your key before you install.
  users.users.root.openssh.authorizedKeys.keys = [ ];

  system.stateVersion = "26.11";
}
