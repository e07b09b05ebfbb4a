# takt's docs/control-program.md leads through this file.
{
  # For the disk's driver, add what `nixos-generate-config --no-filesystems` writes.
  imports = [ ];

  # `takt suggest --card ADDRESS` on the machine prints this block. Keep the flavor.
  takt = {
    enable = true;
    machine = {
      vendor = "intel";
      cpus = "0-3";
      memoryMiB = 8192;
    };
    guests.plc = {
      flavor = "preempt-rt";
      cpus = "3";
      pci = [
        {
          address = "0000:03:00.0";
          id = "8086:1533";
          fieldbus = true;
        }
      ];
    };
  };

  takt.guests.plc = {
    # A new system is kept only if this bus closes its cycle in time, and the program then controls.
    ethercat = {
      cycleUs = 1000;
      slaves = 2;
      maxRoundTripUs = 250;
    };
    health = {
      onHang = "restart";
      probation.enable = true;
    };

    # This output will blink. It is the first of a Beckhoff EL2004 behind a coupler.
    config.services.takt-blink.output = {
      position = 1;
      vendorId = "0x00000002";
      productCode = "0x07d43052";
      index = "0x7000";
      subindex = "0x01";
    };
  };

  # The port through which you reach the host. It then sends nothing on the bus' port.
  takt.gate.managementInterface = "enp2s0";
  # There is no default password, so add your key before you install.
  users.users.root.openssh.authorizedKeys.keys = [ ];
  networking.hostName = "plantpc";

  system.stateVersion = "26.11";
}
