{
  imports = [
    ./assertions
    ./bridges.nix
    ./host-network.nix
    ./machines.nix
    ./memory.nix
    ./options
    ./units.nix
  ];
}
