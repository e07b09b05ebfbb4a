"""Each Nix example of the manual is whole, and evaluates on a host like the template's."""

import itertools
import json
import shutil

import pytest

from .flake import CHECKOUT, Flake
from .manual import examples

# Nix keeps each system until it exits.
BATCHES = list(itertools.batched(examples(), 8, strict=False))
OUTPUTS = """{
  inputs.takt.url = "flake:takt";
  outputs = { takt, ... }: let
    inherit (takt.inputs.nixpkgs) lib;
    base = {
      nixpkgs.hostPlatform = "x86_64-linux";
      system.stateVersion = "26.11";
      takt = lib.mapAttrsRecursive (_: lib.mkDefault) {
        enable = true;
        machine = { vendor = "intel"; cpus = "0-5"; memoryMiB = 32768; };
        guests.plc.cpus = "4";
      };
    };
    pkgs = takt.nixosConfigurations.plantpc.pkgs;
    warningsOf = number: kind: let
      file = ./${toString number + ".nix"};
      inherit (lib.nixosSystem {
        specialArgs = { inherit takt; };
        modules = with takt.nixosModules; [
          host appliance disk base file (takt.nixosModules.${kind} or { })
          (import "${takt}/checks/shared-pkgs.nix" pkgs)
        ];
      }) config;
      failures = lib.catAttrs "message" (lib.filter (it: !it.assertion) config.assertions);
    in
      if kind == "value" then builtins.deepSeq (import file) [ ]
      else if failures != [ ] then throw "${toString file}: ${toString failures}"
      else if config.warnings != [ ] then config.warnings
      else builtins.seq config.system.build.toplevel.drvPath [ ];
  in { warnings = lib.imap0 warningsOf (lib.importJSON ./kinds.json); };
}"""


@pytest.mark.parametrize("batch", BATCHES, ids=lambda it: f"{it[0].page}-{it[-1].page}")
def test_they_evaluate(flake, batch, tmp_path):
    (tmp_path / "flake.nix").write_text(OUTPUTS)
    (tmp_path / "kinds.json").write_text(json.dumps([it.kind for it in batch]))
    for number, example in enumerate(batch):
        (tmp_path / f"{number}.nix").write_text(example.text)
    # The files that the pages tell their reader to bring.
    (tmp_path / "press.c").write_text("int main(void) {}\n")
    shutil.copytree(CHECKOUT / "pkgs/takt-robot", tmp_path / "my-robot")
    for folder in ("src", "varan-driver", "xenomai", "linux-dovetail"):
        shutil.copytree(CHECKOUT / "guests/blink/src", tmp_path / folder)
    overrides = {f"takt/{name}": it for name, it in flake.overrides.items()}
    own = Flake(tmp_path, {"takt": f"path:{flake.folder}"} | overrides)
    for example, warnings in zip(batch, own.evaluate("warnings"), strict=True):
        assert bool(warnings) == (example.kind == "warns"), (example, warnings)
