# A NixOS test whose PC is emulated even where KVM exists, so that it depends neither on the
# builder's vendor nor on nested virtualisation.
{ pkgs, runTest }:

let
  inherit (pkgs) lib;
  forgetful = import ./forgetful.nix { inherit lib; };

  # Each test wants two cores and up to 7 GiB, and Nix would start one on every core.
  # A file in the store is the same file in every sandbox, so they can take turns by it.
  turn = builtins.toFile "takt-test-turn" "takt's tests lock this file.";
  inTurn = previous: {
    buildCommand = ''
      exec {turn}<${turn}
      echo "Waiting until no other test of takt runs"
      ${pkgs.util-linux}/bin/flock "$turn"
    ''
    + previous.buildCommand;
  };

  # The driver asks ten times for the machine's shell. An emulated boot can outlast its five minutes.
  nixos-test-driver = pkgs.nixos-test-driver.overrideAttrs (previous: {
    postPatch = previous.postPatch or "" + ''
      sed -i 's/shell_ready(timeout_secs=30)/shell_ready(timeout_secs=180)/' test_driver/machine/__init__.py
    '';
  });
in
name: module:
forgetful (
  _:
  (runTest {
    imports = [ module ];
    name = "takt-${name}";
    hostPkgs = lib.mkForce (pkgs // { inherit nixos-test-driver; });
    requiredFeatures.kvm = false;
    globalTimeout = 4 * 3600;
  }).overrideTestDerivation
    inTurn
)
