{
  # For the disk's driver, add what `nixos-generate-config --no-filesystems` writes.
  imports = [ ];

  # `takt suggest` on the machine prints this block.
  takt = {
    enable = true;
    machine = {
      vendor = "intel";
      cpus = "0-3";
      memoryMiB = 8192;
    };
    guests.plc = {
      flavor = "cobalt";
      cpus = "3";
      memoryMiB = 1024;
      # pci = [ { address = "0000:03:00.0"; id = "5112:2200"; fieldbus = true; } ];
    };
  };

  # A guest that hangs is restarted, and a new system is kept only once it has controlled.
  takt.guests.plc.health = {
    onHang = "restart";
    probation.enable = true;
  };

  # There is no default password, so add your key before you install.
  users.users.root.openssh.authorizedKeys.keys = [ ];
  networking.hostName = "plantpc";

  system.stateVersion = "26.11";
}
