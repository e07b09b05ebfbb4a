# The cases of modules/host/monitoring/, in the form of machine.nix.
{ lib }:

let
  wordsOfUnit =
    name: config:
    lib.concatMap (lib.splitString " ") (
      lib.splitString "\n" config.systemd.services.${name}.serviceConfig.ExecStart
    );
  exporterWords = wordsOfUnit "prometheus-node-exporter";
  # So the scenario shows that the flags of the module work.
  scenarioFlags = lib.concatLists (
    lib.filter lib.isList (
      builtins.split ''"(--collector[^"]*)"'' (builtins.readFile ../../scenarios/metrics.py)
    )
  );
in
{
  impossible.watching = {
    module.takt = {
      metrics = {
        enable = false;
        exporter.enable = true;
        intervalSeconds = 301;
      };
      storage = {
        maxMiB = 0;
        journalMiB = -1;
      };
    };
    message = [
      "takt.metrics.enable = false leaves"
      "takt.metrics.intervalSeconds = 301 is out of"
      "takt.storage.maxMiB = 0 is out of"
      "takt.storage.journalMiB = -1 is out of"
    ];
  };

  possible = {
    quietExporter = {
      module.takt.metrics.exporter.enable = true;
      wordsOf = config: [ (lib.filter (lib.hasPrefix "--collector") (exporterWords config)) ];
      has = [ scenarioFlags ];
    };
    ownExporterAndNoLimit = {
      module = {
        services.prometheus.exporters.node = {
          enable = true;
          disabledCollectors = [ "cpufreq" ];
        };
        takt = {
          metrics.askGuests = true;
          storage.maxMiB = null;
        };
      };
      warns = [ "node_exporter's collectors hwmon powersupplyclass rapl thermal_zone can" ];
      wordsOf = config: wordsOfUnit "takt-metrics" config ++ lib.attrNames config.systemd.timers;
      has = [ "--ask-guests" ];
      lacks = [
        "--stored-max-mib"
        "takt-prune"
      ];
    };
  };
}
