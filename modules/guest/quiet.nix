# What NixOS would do by itself beside the control program.
{ config, lib, ... }:

let
  # NixOS' own entries. Nobody logs in often enough to fill these files.
  usersLogs = removeAttrs config.services.logrotate.settings [
    "/var/log/btmp"
    "/var/log/wtmp"
  ];
in
{
  # systemd would animate a held control service on the serial console for the whole
  # trial, and each character there is an exit to QEMU.
  boot.kernelParams = lib.mkBefore [ "systemd.show_status=error" ];

  # systemd-tmpfiles-clean.timer stays, because /tmp is in memory.
  services = {
    fstrim.enable = lib.mkDefault false;
    logrotate.enable = lib.mkIf (usersLogs == { }) (lib.mkDefault false);
  };
}
