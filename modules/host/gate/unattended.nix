# Settings with which a boot would wait for a person, or a bad one would not be left.
{ config, lib, ... }:

let
  cfg = config.takt;
  inherit (config) boot;
  inherit (import ../../lib/require.nix { inherit lib; }) advise requireIf verdictsOn;
  units = import ../../lib/system/units.nix {
    inherit config lib;
    prefix = "";
  };
  matches = pattern: text: builtins.match pattern text != null;

  longestMenuSeconds = 60;
  menu = [
    (requireIf cfg.gate.enable (boot.loader.timeout != null) "boot.loader.timeout" null
      "makes the boot menu wait for a key, so the machine cannot restart or fall back by itself. Give it seconds, such as 5."
    )
    (advise (lib.defaultTo 0 boot.loader.timeout <= longestMenuSeconds) "boot.loader.timeout"
      boot.loader.timeout
      "keeps the plant down for that many seconds at each restart and fallback. Use ${toString longestMenuSeconds} or fewer."
    )
  ];

  passphrase =
    name: it:
    advise
      (
        it.keyFile != null
        || it.tryEmptyPassphrase
        || boot.initrd.clevis.devices ? ${name}
        || lib.any (matches "(tpm2|fido2|pkcs11)-.*") it.crypttabExtraOpts
      )
      "boot.initrd.luks.devices.<name>"
      name
      ''may ask for a passphrase, and no restart or fallback is then unattended. Give it a keyFile, or crypttabExtraOpts = [ "tpm2-device=auto" ].'';

  isWatchdog = module: module != "mei_wdt" && matches ".*[-_](wdt|tco)" module;
  panicSeconds = boot.kernel.sysctl."kernel.panic" or null;
  wayBack = [
    (advise boot.loader.systemd-boot.bootCounting.enable "boot.loader.systemd-boot.bootCounting.enable"
      false
      "leaves a system that cannot boot with no way back. Remove it, or set takt.gate.enable = false."
    )
    (units.requireEnabled false "takt-gate" "leaves each new system without a verdict")
    (advise
      (
        !lib.elem panicSeconds [
          0
          "0"
          false
        ]
      )
      ''boot.kernel.sysctl."kernel.panic"''
      panicSeconds
      "leaves a kernel that panics standing. Remove it."
    )
    (map (
      module:
      advise (!isWatchdog module || cfg.gate.watchdogSeconds == null) "boot.blacklistedKernelModules.*"
        module
        "may be the watchdog's driver, without which a trial that hangs is not left. Remove it, or set takt.gate.watchdogSeconds = null."
    ) boot.blacklistedKernelModules)
  ];
in
{
  config = lib.mkIf (cfg.isValid && cfg.stage == null) (verdictsOn [
    menu
    (lib.mapAttrsToList passphrase boot.initrd.luks.devices)
    (lib.optionals cfg.gate.enable wayBack)
  ]);
}
