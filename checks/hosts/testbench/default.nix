# The emulated plant PC of the rig and the NixOS tests. qemu.json is its hardware.
# Its disks have one queue, as a second has been seen to lose its interrupt under emulation.
{ lib, ... }:

{
  imports = [
    ../guest
    ../../../modules/flake-lib/emulated.nix
  ];

  takt = {
    enable = true;
    # QEMU emulates AMD's virtualisation only.
    machine = {
      vendor = "amd";
      cpus = "0-1";
      memoryMiB = 4096;
    };
    guests.plc = {
      cpus = "1";
      pci = [
        {
          address = "0000:01:00.0";
          id = "8086:10d3";
          fieldbus = true;
        }
      ];
    };
    # Most scenarios boot the kernel directly. generations.nix turns it on.
    gate.enable = lib.mkDefault false;
    # With these, two variants play a firmware that lacks the feature.
    toleratedKernelParams = [
      "intel_iommu=off"
      "intremap=off"
    ];
    tuning = {
      # Emulated CPUs read their counters too far apart for the kernel's check.
      trustTsc = true;
      # So that the scenario `tunings` can undo these too.
      haltPollNs = 0;
      hideRcuStalls = true;
      keepHugePagesWhole = true;
    };
  };

  # The emulated IOMMU is Intel's.
  boot.kernelParams = [ "intel_iommu=on" ];

  system.stateVersion = "26.11";
}
