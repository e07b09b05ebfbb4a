# The boot gate's options, and its hold on the boot loader. docs/rollback.md explains it.
{ config, lib, ... }:

let
  cfg = config.takt;
  inherit (cfg) gate;
  inherit (lib) mkOption types;
  inherit (import ../../lib/require.nix { inherit lib; }) require requireWithin;
  takt = lib.getExe cfg.package;
  loader = config.boot.loader.systemd-boot;
in
{
  options.takt.gate = {
    enable = mkOption {
      type = types.bool;
      default = true;
      description = "Whether a new generation boots on trial, and is kept only if it passes.";
    };
    durationSeconds = mkOption {
      type = types.int;
      default = 600;
      description = "How long each guest is measured. Its control services wait meanwhile.";
    };
    loads = mkOption {
      type = types.listOf (
        types.enum [
          "cpu"
          "cache"
          "memory"
          "disk"
          "network"
        ]
      );
      default = [
        "cpu"
        "cache"
        "memory"
        "disk"
        "network"
      ];
      description = "The loads on the housekeeping CPUs during the measurement.";
    };
    tries = mkOption {
      type = types.int;
      default = 1;
      description = ''
        How many boots a generation gets to reach a verdict. A panic, a hang or a power cut
        uses one up. A verdict is final.
      '';
    };
    startTimeoutSeconds = mkOption {
      type = types.int;
      default = 300;
      description = "How long the checks get to pass, and then the guests to answer. A first start must also copy an image's disks in this time.";
    };
    checks = mkOption {
      type = with types; attrsOf (nullOr (listOf str));
      default = { };
      example = lib.literalExpression ''{ historian = [ "''${pkgs.iputils}/bin/ping" "-c1" "10.0.0.5" ]; }'';
      description = ''
        Commands that must exit with 0, before and after the measurement. Each runs as root,
        for at most 30 s, and is tried again until the timeout. Null removes one.
      '';
    };
    managementInterface = mkOption {
      type = types.nullOr types.str;
      default = null;
      example = "enp1s0";
      description = "The interface that the `network` check requires. With null, any will do.";
    };
    watchdogSeconds = mkOption {
      type = types.nullOr types.int;
      default = 60;
      description = ''
        After how long the hardware watchdog resets a machine that hangs, on trial or not.
        Null is for boards without one; a trial that hangs then needs a power cycle.
      '';
    };
    holdOnOtherMachine = mkOption {
      type = types.bool;
      default = true;
      description = ''
        Whether a kept system waits for a new trial when the board, the processor or the firmware
        is another. With false it controls at once, and an alert fires until a trial has passed there.
      '';
    };
    holdOnFailedAudit = mkOption {
      type = types.bool;
      default = false;
      description = "Whether a guest's control services wait while the audit before their release fails. An alert fires either way.";
    };
    acceptEmulated = mkOption {
      type = types.bool;
      default = false;
      description = "Let a host that is itself a virtual machine pass. For tests only.";
    };
  };

  imports = [ ./recovery.nix ];

  config = lib.mkIf (cfg.isValid && gate.enable) {
    takt.gate.checks.network = lib.mkDefault (
      [
        takt
        "gate"
        "network"
      ]
      ++ lib.optional (gate.managementInterface != null) gate.managementInterface
    );

    assertions = [
      (require loader.enable "boot.loader.systemd-boot.enable" false
        "leaves takt's gate without boot counting. Use systemd-boot, or set takt.gate.enable = false."
      )
      (require config.boot.initrd.systemd.enable "boot.initrd.systemd.enable" false
        "leaves a trial that fails in the initrd waiting for a key. Turn it on, or set takt.gate.enable = false."
      )
      (requireWithin 2 172800 "takt.gate.durationSeconds" gate.durationSeconds)
      (requireWithin 1 10 "takt.gate.tries" gate.tries)
      (requireWithin 1 86400 "takt.gate.startTimeoutSeconds" gate.startTimeoutSeconds)
    ]
    ++ lib.optional (gate.watchdogSeconds != null) (
      requireWithin 10 600 "takt.gate.watchdogSeconds" gate.watchdogSeconds
    )
    ++ lib.mapAttrsToList (
      name: command:
      require (
        command != [ ]
      ) "takt.gate.checks.${name}" command "is no command. Give a program and its arguments, or null."
    ) gate.checks;

    boot.loader.systemd-boot = {
      bootCounting = {
        enable = true;
        tries = lib.max 1 gate.tries;
      };
      extraInstallCommands = ''
        ${takt} gate stage --plan ${cfg.planFile}
      '';
    };
  };
}
