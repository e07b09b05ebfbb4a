# An ordinary guest, with NixOS' usual kernel.
{
  config,
  lib,
  pkgs,
  taktGuest,
  ...
}:

{
  boot.kernelModules = lib.optional taktGuest.screen.enable "bochs";

  # Root is logged in only on the console, as others may reach its screen or keyboard.
  systemd.services."serial-getty@ttyS0" = {
    overrideStrategy = "asDropin";
    serviceConfig.ExecStart = [
      ""
      "${lib.getExe' pkgs.util-linux "agetty"} --login-program ${config.services.getty.loginProgram} --autologin root --keep-baud %I $TERM"
    ];
  };
}
