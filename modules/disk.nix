# An x86-64 PC with the disk that `takt install` makes.
{ config, lib, ... }:

let
  inherit (import ./lib/require.nix { inherit lib; }) require;

  # Below a plain definition, so that a clash of types does not hide the assertion.
  labelled = label: fsType: {
    inherit label;
    fsType = lib.mkOverride 101 fsType;
  };
  requireLabel =
    mountPoint:
    let
      disk = config.fileSystems.${mountPoint} or { };
    in
    require (disk.label or null == null || lib.hasPrefix "/dev/disk/by-label/" disk.device)
      ''fileSystems."${mountPoint}".device''
      disk.device
      "clashes with the label that nixosModules.disk gives it. Write hardware-configuration.nix again with 'nixos-generate-config --no-filesystems', or leave that module out to keep your own disk.";
in
{
  nixpkgs.hostPlatform = lib.mkDefault "x86_64-linux";
  hardware = {
    enableRedistributableFirmware = lib.mkDefault true;
    # Below the mkDefault of a hardware-configuration.nix.
    cpu = lib.genAttrs [ "amd" "intel" ] (vendor: {
      updateMicrocode = lib.mkIf (config.takt.enable or false && config.takt.machine.vendor == vendor) (
        lib.mkOverride 1400 config.hardware.enableRedistributableFirmware
      );
    });
  };

  boot.loader.systemd-boot = {
    enable = true;
    # With it, whoever has a keyboard is root.
    editor = lib.mkDefault false;
    configurationLimit = lib.mkDefault 10;
  };

  fileSystems = {
    "/" = labelled "nixos" "ext4";
    "/boot" = labelled "boot" "vfat" // {
      options = [ "umask=0077" ];
    };
  };

  assertions = map requireLabel [
    "/"
    "/boot"
  ];
}
