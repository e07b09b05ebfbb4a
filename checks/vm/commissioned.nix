# The testbench with the default guest, as `takt install` puts it on a disk.
# The machine evaluates this file again.
self:

let
  inherit (self.inputs.nixpkgs) lib;
in
lib.nixosSystem {
  modules = [
    self.nixosModules.host
    self.nixosModules.appliance
    ../hosts/testbench
    (import ../hosts/testbench/generations.nix { inherit lib; }).common
    "${self.inputs.nixpkgs}/nixos/modules/testing/test-instrumentation.nix"
    ./instrumented.nix
    {
      nixpkgs.hostPlatform = "x86_64-linux";
      takt.gate.checks.network = null;
      takt.guests.plc.flavor = lib.mkForce "cobalt";
      inherit
        (import ../../modules/disk.nix {
          inherit lib;
          config = { };
        })
        fileSystems
        ;
    }
  ];
}
