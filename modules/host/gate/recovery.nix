# What turns a panic or a hang into a reboot: for the gate, and for a stage, which a tour
# boots unattended.
{ config, lib, ... }:

let
  cfg = config.takt;
  inherit (cfg) gate;
in
{
  config.boot = lib.mkIf (cfg.isValid && (gate.enable || cfg.stage != null)) {
    kernelParams = [
      "panic=10"
      # The boot counter and the next boot's entry are EFI variables, which other real-time kernels hide.
      "efi=runtime"
    ]
    ++ lib.optional (
      gate.watchdogSeconds != null
    ) "systemd.watchdog_sec=${toString gate.watchdogSeconds}";
    # Intel AMT's watchdog only raises an alert, and systemd would feed it instead of the board's.
    blacklistedKernelModules = [ "mei_wdt" ];
    # So that a hang in the initrd is covered too.
    initrd.availableKernelModules = lib.optionals (gate.watchdogSeconds != null) [
      "i2c_i801"
      "iTCO_wdt"
      "lpc_ich"
      "sp5100_tco"
      "wdat_wdt"
    ];
  };
}
