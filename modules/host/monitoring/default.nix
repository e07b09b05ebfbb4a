# Watching a machine that is in service. docs/monitoring.md explains it.
{
  imports = [
    ./metrics.nix
    ./storage.nix
  ];
}
