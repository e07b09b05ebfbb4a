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
  boot.kernelParams = lib.mkBefore [
    # systemd would animate a held control service on the serial console for the whole
    # trial, and each character there is an exit to QEMU.
    "systemd.show_status=error"
    # The chipset's watchdog looks as if it ran, so Linux would feed it every 15 s, with such an
    # exit. QEMU starts it only when it is first fed.
    "watchdog.handle_boot_enabled=0"
  ];

  # systemd-tmpfiles-clean.timer stays, because /tmp is in memory.
  services = {
    fstrim.enable = lib.mkDefault false;
    logrotate.enable = lib.mkIf (usersLogs == { }) (lib.mkDefault false);
  };
}
