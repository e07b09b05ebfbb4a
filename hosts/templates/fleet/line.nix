# What the PCs of all lines share.
{
  # For the disk's driver, add what `nixos-generate-config --no-filesystems` writes.
  imports = [ ];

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
      # A guest that hangs is restarted, and a new system is kept only once it has controlled.
      health = {
        onHang = "restart";
        probation.enable = true;
      };
    };
    # Name the port that you deploy through. A system that loses it is then rolled back.
    # gate.managementInterface = "enp1s0";

    metrics.exporter.enable = true;
  };
  # Open it to Prometheus; it has no login.
  # networking.firewall.interfaces.enp1s0.allowedTCPPorts = [ 9100 ];

  # There is no default password, so add the key that deploys before you install.
  users.users.root.openssh.authorizedKeys.keys = [ ];
  # For updates from a USB drive: the public key that signs them.
  nix.settings.trusted-public-keys = [ ];

  system.stateVersion = "26.11";
}
