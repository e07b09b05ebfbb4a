"""The bill of materials of a made-up closure, and the lock file."""

import json
import shutil
import sys
import tomllib

import pytest

from eval.flake import CHECKOUT, CommandFailed, run

CRATE = CHECKOUT / "pkgs/takt"
VERSION = tomllib.loads((CRATE / "Cargo.toml").read_text())["workspace"]["package"]["version"]


def system(folder, name, *packages):
    """The first package is its kernel."""
    paths = [f"/nix/store/{'a' * 32}-{it}" for it in packages]
    (folder / name).write_text("\n".join(paths))
    return {"name": name, "version": "26.11", "kernel": paths[0], "paths_file": str(folder / name)}


def bill(host, guests, cargo_lock=CRATE / "Cargo.lock"):
    facts = {"takt_version": VERSION, "cargo_lock": str(cargo_lock), "host": host, "guests": guests}
    script = CHECKOUT / "modules/flake-lib/sbom/write.py"
    return json.loads(run(sys.executable, script, json.dumps(facts)).stdout)


def test_the_bill_has_both_kernels_xenomai_and_the_crates(tmp_path):
    host_packages = ["linux-rt-6.12.94", "linux-rt-6.12.94-modules", "unit-sshd.service"]
    host_packages += ["glibc-2.42-67", "glibc-2.42-67-bin", f"takt-{VERSION}"]
    host = system(tmp_path, "press", *host_packages)
    plc = system(tmp_path, "plc", "linux-dovetail-6.12.90-cip24", "xenomai-cobalt-3.3.3")
    found = bill(host, [plc, {"name": "hmi"}])

    parts = {it["ref"]: it["dependsOn"] for it in found["dependencies"]}
    assert parts["host:press"] == [
        *("guest:hmi", "guest:plc", "pkg:nix/glibc@2.42-67", "pkg:nix/linux-rt@6.12.94"),
        f"pkg:nix/takt@{VERSION}",
    ]
    assert parts["guest:plc"][1] == "pkg:nix/xenomai-cobalt@3.3.3"
    assert any(it.startswith("pkg:cargo/serde@") for it in parts[f"pkg:nix/takt@{VERSION}"])
    components = {it["bom-ref"]: it for it in found["components"]}
    assert components.keys() == {it for some in parts.values() for it in some}
    releases = [it["cpe"].split(":")[5] for it in components.values() if "cpe" in it]
    assert releases == ["6.12.90", "6.12.94"]
    assert found["compositions"] == [{"aggregate": "unknown", "assemblies": ["guest:hmi"]}]


def test_an_invalid_bill_is_not_written(tmp_path):
    lock = tmp_path / "Cargo.lock"
    lock.write_text('[[package]]\nname = "a"\nversion = "1"\nsource = "b"\nchecksum = "short"')
    with pytest.raises(CommandFailed, match="not valid CycloneDX"):
        bill(system(tmp_path, "press", "linux-6.12"), [], lock)


def test_the_program_has_the_version_that_the_bill_names():
    printed = run("cargo", "run", "--quiet", "--locked", "--", "--version", cwd=CRATE).stdout
    assert printed.split() == ["takt", VERSION]


def test_nixpkgs_follows_a_release_and_nix_leaves_the_lock_alone(tmp_path):
    for name in ("flake.nix", "flake.lock"):
        shutil.copy(CHECKOUT / name, tmp_path)
    run("nix", "flake", "lock", "--offline", "--no-update-lock-file", f"path:{tmp_path}")
    lock = json.loads((tmp_path / "flake.lock").read_text())
    assert lock["nodes"]["nixpkgs"]["original"]["ref"] == "nixos-26.11"
