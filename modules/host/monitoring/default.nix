# Watching a machine that is in service. docs/watching.md explains it.
{
  imports = [
    ./metrics.nix
    ./storage.nix
  ];
}
