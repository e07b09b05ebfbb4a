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
in
name: module:
forgetful (
  _:
  (runTest {
    imports = [ module ];
    name = "takt-${name}";
    requiredFeatures.kvm = false;
    globalTimeout = 4 * 3600;
  }).overrideTestDerivation
    inTurn
)
