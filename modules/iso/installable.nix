# Whether a host can boot from the disk that `takt install` makes.
{
  lib,
  host,
  volumeID,
}:

let
  inherit (import ../lib/require.nix { inherit lib; }) advise require requireIf;

  # FAT allows eleven characters.
  labelOf =
    mountPoint:
    lib.mapNullable lib.head (
      builtins.match "/dev/disk/by-label/([A-Za-z0-9][A-Za-z0-9_-]{0,10})" (
        toString host.fileSystems.${mountPoint}.device or ""
      )
    );
  takenLabels = [
    "takt-data"
    volumeID
  ];
  requireMade =
    mountPoint: fsType: label:
    let
      found = labelOf mountPoint;
    in
    require
      (found != null && !lib.elem found takenLabels && host.fileSystems.${mountPoint}.fsType == fsType)
      ''fileSystems."${mountPoint}"''
      host.fileSystems.${mountPoint}.device or null
      ''is not what 'takt install' makes. Declare { label = "${label}"; fsType = "${fsType}"; }, or another label of up to 11 letters and digits. A hardware-configuration.nix must come from 'nixos-generate-config --no-filesystems'.'';
  requireOnRoot =
    mountPoint:
    require (!host.fileSystems ? ${mountPoint}) "fileSystems.<name>" mountPoint
      "would hide what 'takt install' puts there. Remove it, or install this host by hand.";

  # These may be on a second disk, which the installer leaves alone.
  isOnDisk = it: builtins.match "/dev/.*|(PART)?(UUID|LABEL)=.*" (toString it.device) != null;
  isOurs =
    it:
    lib.elem it.device (
      map (mountPoint: host.fileSystems.${mountPoint}.device or null) [
        "/"
        "/boot"
      ]
    );
  otherMounts = lib.filter (it: isOnDisk it && !isOurs it) (lib.attrValues host.fileSystems);
  swaps = lib.filter isOnDisk host.swapDevices;
  isOptional =
    options:
    !lib.mutuallyExclusive options [
      "noauto"
      "nofail"
    ];
  adviseMade =
    option: it:
    advise (isOptional it.options) option it.device
      ''is no partition that 'takt install' makes, and the boot waits for it. Remove it, or add "nofail" to its options if it is on another disk.'';

  requirePlain =
    name: it:
    requireIf (otherMounts ++ swaps == [ ] && !isOptional it.crypttabExtraOpts) false
      "boot.initrd.luks.devices.${lib.strings.escapeNixIdentifier name}.device"
      it.device
      "is encrypted, but 'takt install' makes plain ext4, and the boot waits for it. Unless it is on another disk, remove it, or install this host by hand.";
in
{
  inherit labelOf;

  checks = [
    (requireMade "/" "ext4" "nixos")
    (requireMade "/boot" "vfat" "boot")
    (require (
      labelOf "/" == null || labelOf "/" != labelOf "/boot"
    ) ''fileSystems."/boot".label'' (labelOf "/boot") "is also the root's. Choose another.")
    (require host.boot.loader.systemd-boot.enable "boot.loader.systemd-boot.enable" false
      "leaves 'takt install' without a boot loader for its ESP. Turn it on."
    )
    (require (host.boot.loader.efi.efiSysMountPoint == "/boot") "boot.loader.efi.efiSysMountPoint"
      host.boot.loader.efi.efiSysMountPoint
      "is not where 'takt install' puts the ESP. Remove it."
    )
    (lib.mapAttrsToList requirePlain host.boot.initrd.luks.devices)
    (map (it: adviseMade ''fileSystems."${it.mountPoint}".device'' it) otherMounts)
    (map (adviseMade "swapDevices.*.device") swaps)
    (advise (host.boot.resumeDevice == "") "boot.resumeDevice" host.boot.resumeDevice
      "is no partition that 'takt install' makes, and the boot waits for it. Remove it."
    )
  ]
  ++ map requireOnRoot [
    "/etc"
    "/nix"
    "/nix/store"
    "/var/lib"
    "/var/lib/takt"
  ];
}
