# The timer that audits for drift, and a node_exporter that leaves the isolated CPUs alone.
{ config, lib, ... }:

let
  cfg = config.takt;
  inherit (cfg) metrics;
  inherit (import ../../lib/require.nix { inherit lib; }) require requireWithin;
  exporter = config.services.prometheus.exporters.node;

  # In memory: it wears no disk, and no figure outlives its boot.
  folder = "/run/takt/metrics";

  # They read what the kernel already has in memory.
  quietCollectors = [
    "cpu"
    "diskstats"
    "filesystem"
    "loadavg"
    "meminfo"
    "textfile"
    "time"
    "uname"
  ];
  # They are on by default, and have the kernel interrupt other CPUs or call the firmware.
  loudCollectors = [
    "cpufreq"
    "hwmon"
    "powersupplyclass"
    "rapl"
    "thermal_zone"
  ];
  hasFlag = flag: lib.elem flag exporter.extraFlags;
  isOn =
    name:
    lib.elem name exporter.enabledCollectors
    || hasFlag "--collector.${name}"
    || !(
      hasFlag "--collector.disable-defaults"
      || hasFlag "--no-collector.${name}"
      || lib.elem name exporter.disabledCollectors
    );
  loud = lib.filter isOn loudCollectors;

  arguments = [
    "--out ${folder}/takt.prom"
  ]
  ++ lib.optional metrics.askGuests "--ask-guests"
  ++ lib.optional (cfg.storage.maxMiB != null) "--stored-max-mib ${toString cfg.storage.maxMiB}";

  timer = {
    timers.takt-metrics = {
      wantedBy = [ "timers.target" ];
      timerConfig = {
        OnActiveSec = 10;
        OnUnitActiveSec = metrics.intervalSeconds;
        AccuracySec = 1;
      };
    };
    services.takt-metrics = {
      description = "Audit for drift, and metrics";
      after = [ "takt-apply.service" ];
      startLimitIntervalSec = 0;
      # No sandbox: for a seccomp or BPF filter the kernel compiles code, and interrupts every CPU.
      serviceConfig = {
        Type = "oneshot";
        ExecStart = "${lib.getExe cfg.package} metrics ${toString arguments}";
        # A drift is in the metrics. As a failed unit, it would fail the switch that mends it.
        SuccessExitStatus = 1;
        TimeoutStartSec = 120;
        # Its own warnings, but not three lines of systemd's for each pass.
        SyslogLevel = "warning";
        LogLevelMax = "notice";
      };
    };
  };
in
{
  options.takt.metrics = {
    enable = lib.mkOption {
      type = lib.types.bool;
      default = true;
      description = "Whether a timer audits for drift and writes [metrics](monitoring.md) to `${folder}`. It opens no port.";
    };
    intervalSeconds = lib.mkOption {
      type = lib.types.int;
      default = 60;
      description = "How often, from 1 to 300. The alert rules count on that upper limit.";
    };
    askGuests = lib.mkOption {
      type = lib.types.bool;
      default = false;
      description = "Whether each pass also asks the guests' agents, and so audits their kernels and clocks. It costs vCPU 0 an interrupt and some work.";
    };
    exporter.enable = lib.mkOption {
      type = lib.types.bool;
      default = false;
      description = "Whether node_exporter serves them, with only collectors that leave the isolated CPUs alone. `services.prometheus.exporters.node` has its address, port and firewall rule.";
    };
  };

  config = lib.mkIf cfg.isValid {
    assertions = [
      (requireWithin 1 300 "takt.metrics.intervalSeconds" metrics.intervalSeconds)
      (require (metrics.enable || !metrics.exporter.enable) "takt.metrics.enable" metrics.enable
        "leaves takt.metrics.exporter nothing to serve. Remove one of them."
      )
    ];
    warnings =
      lib.optional (exporter.enable && loud != [ ])
        "node_exporter's collectors ${toString loud} can interrupt an isolated CPU at each scrape. Set takt.metrics.exporter.enable, or put them in services.prometheus.exporters.node.disabledCollectors.";

    systemd = lib.mkIf metrics.enable timer;

    services.prometheus.exporters.node = lib.mkIf metrics.exporter.enable {
      enable = true;
      extraFlags = [
        "--collector.disable-defaults"
        "--collector.textfile.directory=${folder}"
      ]
      # It refuses a flag that comes twice.
      ++ map (name: "--collector.${name}") (
        lib.subtractLists (exporter.enabledCollectors ++ exporter.disabledCollectors) quietCollectors
      );
    };
  };
}
