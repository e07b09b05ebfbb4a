{
  imports = [
    ./assertions
    ./bridges.nix
    ./host-network.nix
    ./machines.nix
    ./memory.nix
    ./options
    ./ordinary.nix
    ./units.nix
  ];
}
