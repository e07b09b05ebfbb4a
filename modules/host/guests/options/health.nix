# How the host looks after a guest and its control program. docs/supervision.md explains it.
{ config, lib, ... }:

let
  inherit (lib) mkOption types;
  option =
    type: default: description:
    mkOption { inherit type default description; };
in
{
  options.health = {
    heartbeat = mkOption {
      type = types.bool;
      default = config.flavor != "image" && (config.realTime || config.clock.followsHost);
      defaultText = lib.literalMD "`true` for NixOS, unless it is an ordinary guest with its own time; `false` for an image";
      description = ''
        Whether the guest runs `takt heartbeat`, which shows the host that it lives, what its control
        services do, and what it logs. An image must start that itself.
      '';
    };
    cycle = option types.bool false ''
      Whether the control program reports its cycle with `takt_health.h`. A probation then requires
      the cycle, and a NixOS guest boots with `nopat`, which keeps a report fast.
    '';
    watchdog =
      option types.bool false
        "Whether the guest gets an emulated watchdog, an i6300ESB, whose expiry is a hang.";
    hangSeconds =
      option types.int 3
        "The time within which a frozen guest or a stalled cycle is noticed.";
    onHang = option (types.enum [
      "report"
      "restart"
    ]) "report" "Whether a guest that hangs is also restarted, within `restart.maxStarts`.";
    startSeconds = option types.int 300 ''
      How long a guest gets until its first heartbeat, and in a probation until its services and
      its cycle run.
    '';
    trace = option types.bool false ''
      Whether the host traces the guest's CPUs all the time, so that a missed deadline comes with
      its cause. This makes each exit and each interrupt there a little slower.
    '';
    journalMiB = option types.int 16 "The most that the host keeps of the guest's journal.";
    coreDumpsMiB =
      option types.int 256
        "The most that it keeps of the guest's core dumps. With 0 it takes none.";

    probation = {
      enable = option types.bool false ''
        Whether a new system is kept only once this guest has controlled without a fault for a time.
        A program update always has that probation.
      '';
      seconds = option types.int 60 "That time.";
      checks = mkOption {
        type = with types; attrsOf (nullOr (listOf str));
        default = { };
        example = lib.literalExpression ''{ arm = [ "''${pkgs.takt}/bin/takt" "robot" "status" ]; }'';
        description = ''
          Commands that must exit with 0 every ten seconds of the probation. Each runs on the host, as
          root, for at most 30 s. Null removes one.
        '';
      };
    };
  };
}
