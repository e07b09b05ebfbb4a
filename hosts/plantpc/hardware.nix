# For the disk's driver, add what `nixos-generate-config --no-filesystems` writes.
{
  imports = [ ../../modules/disk.nix ];
}
