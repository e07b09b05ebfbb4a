# Fails if a case has a fault. The cases are systems, and together they take gigabytes that
# `nix flake check` would never give back. So the builder evaluates them, a few in each process.
{
  self,
  lib,
  pkgs,
}:

let
  faults = import ./case-faults.nix { inherit self lib pkgs; };
  casesPerProcess = 8;
  overrides = lib.mapAttrsToList (name: it: "--override-input ${name} path:${it}") self.inputs;
in
pkgs.runCommand "takt-declarations"
  {
    nativeBuildInputs = [ pkgs.nix ];
    passthru = {
      faultsFrom = first: lib.concatLines (lib.concatLists (lib.sublist first casesPerProcess faults));
      # checks/eval/goldens.py reads this.
      goldenData = import ./golden-data.nix { inherit self lib pkgs; };
    };
  }
  ''
    for first in $(seq 0 ${toString casesPerProcess} ${toString (lib.length faults - 1)}); do
      HOME=$PWD nix eval --extra-experimental-features 'nix-command flakes' --store "$PWD/store" \
        --offline --no-write-lock-file --quiet --quiet ${toString overrides} \
        path:${self}#checks.x86_64-linux.declarations.faultsFrom \
        --raw --apply "faultsFrom: faultsFrom $first" | tee -a "$out"
    done
    test ! -s "$out"
  ''
