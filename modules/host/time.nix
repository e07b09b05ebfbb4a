# The host's clock, from the plant's PTP. NixOS' own options cover NTP. docs/time.md explains both.
{
  config,
  lib,
  pkgs,
  utils,
  ...
}:

let
  cfg = config.takt;
  inherit (cfg.time) ptp;
  inherit (lib) mkOption types;
  inherit (import ../lib/require.nix { inherit lib; }) require;

  daemon = description: program: arguments: {
    inherit description;
    wantedBy = [ "multi-user.target" ];
    after = [ "network.target" ];
    startLimitIntervalSec = 0;
    serviceConfig = {
      ExecStart = utils.escapeSystemdExecArgs (
        [
          (lib.getExe' pkgs.linuxptp program)
          "--domainNumber=${toString ptp.domain}"
          "--summary_interval=6"
        ]
        ++ arguments
      );
      Restart = "always";
      RestartSec = 5;
    };
  };
in
{
  options.takt.time.ptp = {
    interface = mkOption {
      type = types.nullOr types.str;
      default = null;
      example = "enp1s0";
      description = "The port on which the host [takes its time by PTP](time.md), instead of by NTP.";
    };
    timestamps = mkOption {
      type = types.enum [
        "hardware"
        "software"
      ];
      default = "hardware";
      description = "What stamps the packets. `ethtool -T` shows whether the card can.";
    };
    domain = mkOption {
      type = types.ints.u8;
      default = 0;
      description = "The PTP domain of the plant's clock.";
    };
    extraArguments = mkOption {
      type = types.listOf types.str;
      default = [ ];
      example = [ "--network_transport=L2" ];
      description = "More arguments for linuxptp's `ptp4l`.";
    };
  };

  config = lib.mkIf (cfg.isValid && ptp.interface != null) {
    assertions = map (
      name:
      require (
        !config.services.${name}.enable
      ) "services.${name}.enable" true "steers the clock too. Remove it, or takt.time.ptp.interface."
    ) (import ../lib/time-daemons.nix);

    services.timesyncd.enable = lib.mkDefault false;
    networking.firewall.interfaces.${ptp.interface}.allowedUDPPorts = [
      319
      320
    ];
    systemd.services = {
      takt-ptp = daemon "Following the plant's clock by PTP" "ptp4l" (
        [
          "--clientOnly=1"
          "--time_stamping=${ptp.timestamps}"
          "-i"
          ptp.interface
        ]
        ++ ptp.extraArguments
      );
      # With software timestamps, ptp4l steers the host's clock itself.
      takt-ptp-clock = lib.mkIf (ptp.timestamps == "hardware") (
        daemon "Following the network card's clock" "phc2sys" [
          "-a"
          "-r"
          "-u"
          "64"
        ]
      );
    };
  };
}
