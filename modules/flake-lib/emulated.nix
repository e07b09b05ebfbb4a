# What a host and its guests need to boot under emulation, which is many times slower.
{ lib, ... }:

let
  patient =
    { config, ... }:
    {
      config.health = {
        hangSeconds = lib.mkForce 20;
        startSeconds = lib.mkForce 1800;
      };
      # A guest's devices have taken six minutes, and systemd gives up after 90 s.
      config.config = lib.mkIf (config.flavor != "image") {
        boot.kernelParams = [
          "systemd.default_device_timeout_sec=1800"
          "systemd.default_timeout_start_sec=1800"
        ];
      };
    };
in
{
  options.takt.guests = lib.mkOption { type = lib.types.attrsOf (lib.types.submodule patient); };

  # On a busy computer the emulated timer is too late for the kernel's check, which then panics.
  config.boot.kernelParams = [ "no_timer_check" ];
}
