# The guest's side of the channel, and the service that answers its doorbell.
{
  config,
  lib,
  pkgs,
  taktGuest,
  xenomai,
  ...
}:

let
  inherit (taktGuest) channel;
  isCobalt = taktGuest.traits.core == "cobalt";

  responder = pkgs.takt-doorbell.override {
    cobalt = if isCobalt then xenomai else null;
  };
  driver = config.boot.kernelPackages.callPackage ../../pkgs/linux-dovetail/rtdm-driver.nix {
    name = "takt-doorbell";
    src = ../../pkgs/takt-doorbell/rtdm;
  };
in
lib.mkIf channel.enable {
  boot.extraModulePackages = lib.optional (channel.doorbell && isCobalt) driver;

  systemd.services.takt-doorbell = lib.mkIf channel.doorbell {
    description = "Answers to the host's interrupt response benchmark";
    wantedBy = [ "multi-user.target" ];
    serviceConfig = {
      ExecStartPre = "${pkgs.kmod}/bin/modprobe ${if isCobalt then "takt_doorbell" else "vfio-pci"}";
      ExecStart = lib.getExe responder;
      Restart = "always";
      RestartSec = 1;
    };
  };
}
