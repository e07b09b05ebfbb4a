# The EtherCAT port, and IgH's master on it. The guest's own modules get IgH's library as `ethercat`.
{
  config,
  lib,
  pkgs,
  taktGuest,
  xenomai,
  ...
}:

let
  cfg = taktGuest.ethercat;
  step = name: "${taktGuest.agent} ethercat ${name} fieldbus${toString cfg.port}";
  igh = import ../../pkgs/ethercat {
    inherit lib;
    inherit (pkgs) ethercat;
    inherit (config.boot) kernelPackages;
    cobalt = if taktGuest.flavor == "cobalt" then xenomai else null;
  };

  once = {
    Type = "oneshot";
    RemainAfterExit = true;
  };
  following = units: {
    requires = units;
    after = units;
  };

  port.systemd.services = {
    takt-ethercat-port = {
      description = "The tuning of the EtherCAT port";
      serviceConfig = once // {
        ExecStart = step "tune";
      };
    };
    # The host audits the port as soon as the agent answers.
    takt-agent = {
      wants = [ "takt-ethercat-port.service" ];
      after = [ "takt-ethercat-port.service" ];
    };
  };

  master = {
    boot.extraModulePackages = [ igh.modules ];
    environment.systemPackages = [ igh.library ];
    systemd.services = {
      # Even an idle master writes to the slaves, so it waits for the end of a trial.
      takt-ethercat = following [ "takt-released.service" ] // {
        description = "IgH's EtherCAT master";
        wantedBy = [ "multi-user.target" ];
        path = [
          pkgs.kmod
          igh.library
        ];
        serviceConfig = once // {
          ExecStart = "${step "start-${cfg.driver}"} --slaves ${toString (lib.defaultTo 1 cfg.slaves)}";
          ExecStopPost = step "stop";
        };
      };
    }
    // lib.genAttrs taktGuest.controlServices (_: following [ "takt-ethercat.service" ]);
  };
in
lib.mkMerge [
  # Also without a bus, as in the VM of takt.lib, where the same program must build.
  { _module.args.ethercat = igh.library; }
  (lib.mkIf cfg.enable port)
  (lib.mkIf (cfg.enable && cfg.master == "igh") master)
]
