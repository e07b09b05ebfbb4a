# A guest's module that runs pkgs/takt-robot. See docs/robot.md.
{
  config,
  lib,
  pkgs,
  taktGuest,
  utils,
  xenomai,
  ...
}:

let
  inherit (lib) mkOption types;
  cfg = config.services.takt-robot;
  usesI2c = cfg.driver == "pca9685";
  angle =
    default:
    mkOption {
      type = types.numbers.between (-90) 90;
      inherit default;
      description = "An end of the joint's range, in degrees.";
    };
  joints = map toString (lib.range 1 6);

  flags = {
    inherit (cfg) driver device address;
    cycle-ms = cfg.cycleMs;
    hold-after-ms = cfg.holdAfterMs;
    speed-deg-s = cfg.maxSpeedDegS;
    limit = lib.mapAttrsToList (
      joint: it: "${joint}:${toString it.minDeg}:${toString it.maxDeg}"
    ) cfg.joints;
  };
  wordsOf =
    name: values:
    lib.concatMap (value: [
      "--${name}"
      (toString value)
    ]) (lib.remove null (lib.toList values));

  requirement = assertion: message: {
    inherit assertion;
    message = "takt.guests.${taktGuest.name}: ${message}";
  };
in
{
  options.services.takt-robot = {
    package = mkOption {
      type = types.package;
      default = pkgs.takt-robot.override {
        guestXenomai = if taktGuest.flavor == "preempt-rt" then null else xenomai;
      };
      defaultText = "pkgs.takt-robot, built for the guest's flavor";
      description = "The controller.";
    };
    driver = mkOption {
      type = types.str;
      default = "loopback";
      description = "Where the pulses go: loopback, pca9685, or a driver of your own package.";
    };
    device = mkOption {
      type = types.nullOr types.str;
      default = null;
      example = "i2c-tiny-usb";
      description = "The start of the I2C adapter's name, or the path of its device.";
    };
    address = mkOption {
      type = types.strMatching "0x(0[89a-f]|[1-6][0-9a-f]|7[0-7])";
      default = "0x40";
      description = "The chip's address on the bus.";
    };
    joints = lib.genAttrs joints (_: {
      minDeg = angle (-90);
      maxDeg = angle 90;
    });
    maxSpeedDegS = mkOption {
      type = types.ints.between 1 1000;
      default = 60;
      description = "The highest speed of any joint, in degrees a second.";
    };
    holdAfterMs = mkOption {
      type = types.ints.between 50 60000;
      default = 100;
      description = "How long a move goes on without a command from the host.";
    };
    cycleMs = mkOption {
      type = types.ints.between 1 20;
      default = 1;
      description = "The cycle. Only an emulated machine needs a longer one.";
    };
  };

  config = {
    assertions = [
      (requirement (
        taktGuest.channel.enable && taktGuest.channel.maxMessageBytes >= 172
      ) "takt-robot needs channel.enable, and a channel.maxMessageBytes of at least 172.")
      (requirement (lib.elem "takt-robot" taktGuest.controlServices) ''takt-robot moves outputs; add "takt-robot" to controlServices.'')
      (requirement (
        usesI2c -> cfg.device != null
      ) ''services.takt-robot.driver = "pca9685" needs an adapter; set services.takt-robot.device.'')
    ]
    ++ lib.mapAttrsToList (
      joint: it:
      requirement (it.minDeg <= it.maxDeg)
        ''services.takt-robot.joints."${joint}" has a minDeg of ${toString it.minDeg}, above its maxDeg; swap them.''
    ) cfg.joints;

    systemd.services.takt-robot = {
      description = "The six-axis servo controller";
      wantedBy = [ "multi-user.target" ];
      # A start moves nothing, and is how it recovers from a fault of the bus.
      startLimitIntervalSec = 0;
      serviceConfig = {
        ExecStartPre = lib.optional usesI2c "${pkgs.kmod}/bin/modprobe i2c-dev";
        ExecStart = "${lib.getExe cfg.package} ${utils.escapeSystemdExecArgs (lib.concatLists (lib.mapAttrsToList wordsOf flags))}";
        Restart = "always";
        RestartSec = 1;
        CPUAffinity = lib.mkIf (taktGuest.isolatedVcpus != [ ]) (
          lib.mkDefault (lib.last taktGuest.isolatedVcpus)
        );
      };
    };
  };
}
