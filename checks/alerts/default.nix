{
  lib,
  prometheus,
  runCommand,
}:

let
  source = lib.fileset.toSource {
    root = ../..;
    fileset = lib.fileset.unions [
      ./cases.yml
      ../../modules/host/monitoring/alerts.yml
    ];
  };
in
runCommand "takt-alerts" { nativeBuildInputs = [ prometheus.cli ]; } ''
  cd ${source}
  promtool check rules --lint-fatal modules/host/monitoring/alerts.yml
  promtool test rules checks/alerts/cases.yml
  touch $out
''
