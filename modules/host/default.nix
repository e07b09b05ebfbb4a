# The real-time host. The flake adds microvm.nix's host module beside this one.
{
  config,
  lib,
  pkgs,
  ...
}:

{
  # Their order and depth decide the order of the kernel parameters, and a new order takes a reboot.
  imports = [
    ./machine/assertions.nix
    ./data.nix
    ./gate/options.nix
    ./gate/units.nix
    ./guests
    ./tuning/firewall-hooks.nix
    ./tuning/kernel.nix
    ./machine/layout.nix
    ./machine/options.nix
    ./plan.nix
    ./tuning/conflicts.nix
    ./stages
    ./tools.nix
    ./tuning/options.nix
    ./tuning/units.nix
    ./monitoring
    ./gate/unattended.nix
    ./logins.nix
    ./tuning/placement.nix
    ./time.nix
    ./identity.nix
  ];

  options.takt = {
    enable = lib.mkEnableOption "the real-time host and its guests";
    package = lib.mkPackageOption pkgs "takt" { };
  };

  config = lib.mkMerge [
    # microvm.nix turns its host on by being imported.
    { microvm.host.enable = lib.mkDefault (config.microvm.vms != { }); }
    (lib.mkIf config.takt.enable {
      nixpkgs.overlays = [ (import ../../pkgs/overlay.nix) ];
      environment.systemPackages = [ config.takt.package ];
    })
  ];
}
