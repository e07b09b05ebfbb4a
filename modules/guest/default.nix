# What every NixOS guest has. The host passes its facts in as `taktGuest`.
{
  lib,
  pkgs,
  taktGuest,
  ...
}:

{
  imports = [
    ./channel.nix
    ./clock.nix
    ./ethercat.nix
    ./fieldbus.nix
    ./health.nix
    ./network.nix
    ./qemu.nix
    ./volumes.nix
  ]
  ++ lib.optionals taktGuest.realTime [
    ./control.nix
    ./quiet.nix
    ./tuning.nix
  ];

  boot = {
    kernelModules = [ "vmw_vsock_virtio_transport" ];
    # The guest has neither, and the initrd would not build on a kernel without their drivers.
    initrd.systemd.tpm2.enable = lib.mkDefault false;
    swraid.enable = lib.mkDefault false;
  };

  systemd = {
    services.takt-agent = lib.mkIf taktGuest.realTime {
      description = "takt's agent, which answers the host";
      wantedBy = [ "multi-user.target" ];
      path = [
        pkgs.rt-tests
        pkgs.trace-cmd
      ];
      serviceConfig = {
        ExecStart = "${taktGuest.agent} agent${lib.optionalString taktGuest.polling " --polling"}";
        Restart = "always";
        RestartSec = 1;
      };
    };
    tpm2.enable = lib.mkDefault false;
    network.wait-online.enable = lib.mkDefault false;
  };
  networking.useNetworkd = lib.mkDefault true;
  # Only the host's root reaches the console, and it has the guest's memory anyway.
  services.getty.autologinUser = lib.mkIf taktGuest.realTime (lib.mkDefault "root");

  # The store is a read-only image, and nobody reads manuals on it.
  nix.enable = lib.mkDefault false;
  documentation.enable = lib.mkDefault false;
  system = {
    switch.enable = lib.mkDefault false;
    stateVersion = lib.mkDefault taktGuest.stateVersion;
  };
}
