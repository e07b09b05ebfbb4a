"""The templates, as a user's own flakes."""

import pytest

from .flake import SYSTEM, CommandFailed, Flake, run

# How Colmena evaluates a node: without nixosSystem, and so without the flake's version.
AS_COLMENA = """hive: let
  pkgs = hive.meta.nixpkgs;
  deployment = { options.deployment = pkgs.lib.mkOption { type = pkgs.lib.types.attrs; }; };
  node = import (pkgs.path + "/nixos/lib/eval-config.nix") {
    inherit (pkgs.stdenv.hostPlatform) system;
    specialArgs = hive.meta.nodeSpecialArgs.line1;
    modules = [ deployment ] ++ hive.line1;
  };
in {
  names = builtins.attrNames hive;
  inherit (node.config.deployment) tags;
  inherit (node.config.system.build.toplevel) drvPath;
}"""


def project(flake, folder, template):
    run("nix", "flake", "init", "--template", f"path:{flake.folder}#{template}", cwd=folder)
    overrides = {f"takt/{name}": it for name, it in flake.overrides.items()}
    return Flake(folder, {"takt": f"path:{flake.folder}"} | overrides)


def test_the_default_template_gives_an_iso_that_installs_its_host(flake, tmp_path):
    own = project(flake, tmp_path, "default")
    with pytest.raises(CommandFailed, match="source has no flake.lock"):
        own.evaluate(f"packages.{SYSTEM}.iso", "it: it.drvPath")
    run("nix", "flake", "lock", *own.override_flags(), cwd=tmp_path)
    query = """packages: with packages.iso; {
      inherit drvPath;
      inherit (passthru.config.takt.installer) host;
      source = builtins.attrNames (builtins.readDir passthru.config.takt.installer.flake);
      microcode = with passthru.config.takt.installer;
        flake.nixosConfigurations.${host}.config.hardware.cpu.intel.updateMicrocode;
      names = builtins.attrNames packages;
    }"""
    iso = own.evaluate(f"packages.{SYSTEM}", query)
    assert iso["drvPath"].endswith("-takt-plantpc.iso.drv") and iso["names"] == [
        "iso",
        "sbom",
        "vm",
    ]
    assert iso["host"] == "plantpc" and "plantpc.nix" in iso["source"] and iso["microcode"]
    assert own.evaluate(f"checks.{SYSTEM}", "builtins.attrNames") == ["plantpc", "plantpc-boots"]


def test_the_ethercat_template_gives_a_host_whose_trials_measure_the_bus(flake, tmp_path):
    own = project(flake, tmp_path, "ethercat")
    query = """config: {
      inherit (config.system.build.toplevel) drvPath;
      inherit (config.takt.plan.guests.plc) ethercat control_services;
    }"""
    host = own.evaluate("nixosConfigurations.plantpc.config", query)
    assert host["ethercat"]["max_round_trip_us"] == 250
    assert host["control_services"] == ["takt-blink"]
    # The VM has no card.
    assert own.evaluate(f"packages.{SYSTEM}.vm", "it: it.drvPath").endswith(".drv")


def test_colmena_and_nixos_rebuild_deploy_the_same_system(flake, tmp_path):
    own = project(flake, tmp_path, "fleet")
    system = "nixosConfigurations.line1.config.system.build.toplevel"
    assert own.evaluate("colmena", AS_COLMENA) == {
        "names": ["line1", "line2", "line3", "meta"],
        "tags": ["canary"],
        "drvPath": own.evaluate(system, "it: it.drvPath"),
    }
    assert "line3-iso" in own.evaluate(f"packages.{SYSTEM}", "builtins.attrNames")
    assert own.evaluate(f"devShells.{SYSTEM}.default", "it: it.drvPath").endswith(".drv")


def test_a_misspelt_host_is_named_with_the_real_ones(flake):
    query = 'lib: lib.iso { flake.nixosConfigurations.line1 = { }; host = "lien1"; }'
    with pytest.raises(CommandFailed, match="no nixosConfigurations.lien1. Its hosts are: line1"):
        flake.evaluate("lib", query)
