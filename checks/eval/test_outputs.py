"""Every output evaluates to a derivation, and what its build would check is checked."""

import json
import os
import re
import shutil
from pathlib import Path
from unittest import mock

import pytest

from .flake import CHECKOUT, SYSTEM, attributes_of, graph_of, input_path, run, texts_in_closure

PLANTPC = "nixosConfigurations.plantpc.config.system.build"
RELEASED_CHECKS = """accept alerts benchmark declarations guests inspect install irq-response
    iso-bios iso-install iso-uefi iso-wrong-pc lint metrics pinning plantpc plantpc-boots robot
    rollback stage takt trace tunings vfio vfio-no-iommu vfio-no-remapping vfio-twins"""
OPTION_OF_MODULE = {
    "9p": "9P_FS",
    "9pnet_virtio": "NET_9P_VIRTIO",
    "autofs": "AUTOFS_FS",
    "efivarfs": "EFIVAR_FS",
    "erofs": "EROFS_FS",
    "virtio_blk": "VIRTIO_BLK",
    "virtio_mmio": "VIRTIO_MMIO",
    "virtio_pci": "VIRTIO_PCI",
    "virtiofs": "VIRTIO_FS",
    "vmw_vsock_virtio_transport": "VIRTIO_VSOCKETS",
}


def derivation(flake, attribute):
    path = flake.evaluate(attribute, "output: output.drvPath")
    assert path.endswith(".drv")
    return path


def test_the_lock_file_fits_the_inputs(flake):
    # With nixpkgs overridden, that is the one change that Nix may want to make.
    flags = flake.override_flags()
    shown = run(
        "nix", "flake", "metadata", "--json", "--no-write-lock-file", *flags, f"path:{flake.folder}"
    )
    wanted, locked = (
        json.loads(shown.stdout)["locks"],
        json.loads((CHECKOUT / "flake.lock").read_text()),
    )
    for lock in (wanted, locked):
        del lock["nodes"]["nixpkgs"]["locked"]
    assert wanted == locked


def test_packages_shell_and_formatter(flake):
    # The VM has a test of its own.
    query = 'all: builtins.mapAttrs (_: it: it.drvPath) (removeAttrs all [ "vm" ])'
    packages = flake.evaluate(f"packages.{SYSTEM}", query)
    assert packages["host-iso"].endswith("-takt-plantpc.iso.drv")
    assert "takt" in packages and "-static-x86_64-unknown-linux-musl-" in packages["takt-static"]
    shells = flake.evaluate(f"devShells.{SYSTEM}", "builtins.mapAttrs (_: it: it.drvPath)")
    assert {"default", "cobalt", "mercury"} <= shells.keys()
    derivation(flake, f"formatter.{SYSTEM}")


def test_nixpkgs_own_image_builder_makes_the_iso(flake):
    query = """iso: {
      inherit (iso) drvPath;
      inherit (iso.passthru.config.isoImage) makeBiosBootable makeEfiBootable;
      guests = builtins.attrNames iso.passthru.config.microvm.vms;
      mountsEsp = iso.passthru.config.fileSystems ? "/boot";
    }"""
    iso = flake.evaluate(f"{PLANTPC}.images.iso", query)
    assert iso.pop("drvPath").endswith("-takt-plantpc.iso.drv")
    assert iso == {
        "makeBiosBootable": True,
        "makeEfiBootable": True,
        "guests": ["plc"],
        "mountsEsp": False,
    }


def test_plantpc_has_no_password_and_no_gui(flake):
    query = """config: with config; [
      users.users.root.password users.users.root.initialPassword
      users.users.root.hashedPassword users.users.root.initialHashedPassword
      services.getty.autologinUser services.xserver.enable
      services.openssh.settings.PasswordAuthentication
      services.openssh.settings.KbdInteractiveAuthentication
    ]"""
    # An empty password is one, too.
    assert flake.evaluate("nixosConfigurations.plantpc.config", query) == [None] * 5 + [False] * 3


def test_the_cobalt_guests_initrd_asks_only_for_what_its_kernel_has(flake):
    """A module that the lean kernel lacks fails the initrd's build."""
    query = """guest: {
      modules = with guest.boot.initrd; kernelModules ++ availableKernelModules;
      options = builtins.mapAttrs (_: it: it.tristate or null)
        guest.boot.kernelPackages.kernel.structuredExtraConfig;
    }"""
    guest = flake.evaluate(
        "nixosConfigurations.plantpc.config.microvm.vms.plc.config.config", query
    )
    missing = [
        module
        for module in guest["modules"]
        if guest["options"].get(OPTION_OF_MODULE.get(module)) not in ("y", "m")
    ]
    assert guest["modules"] and not missing


def test_a_guest_gets_only_the_agent(flake):
    query = """guest: map (it: it.serviceConfig.ExecStart)
      (with guest.systemd.services; [ takt-agent takt-released ])"""
    guest = "nixosConfigurations.plantpc.config.microvm.vms.plc.config.config"
    assert all("-takt-agent-" in it for it in flake.evaluate(guest, query))


def test_rtla_is_built_without_link_time_optimisation(flake):
    """With it, GCC crashes under nixpkgs' flags, and no host builds."""
    assert "-fno-lto" in flake.evaluate("nixosConfigurations.plantpc.pkgs.rtla.NIX_CFLAGS_COMPILE")


def test_the_plain_doorbell_needs_no_library(flake):
    query = "map (it: it.name)"
    assert flake.evaluate("nixosConfigurations.plantpc.pkgs.takt-doorbell.buildInputs", query) == []


@pytest.mark.parametrize("host", ["amdpc", "hmipc", "vendorpc"])
def test_the_example_hosts(flake, host):
    system = derivation(flake, f"nixosConfigurations.{host}.config.system.build.toplevel")
    assert f"-nixos-system-{host}-" in system


def test_the_bill_of_materials_is_of_the_host_and_its_guest(flake):
    facts = json.loads(flake.evaluate(f"packages.{SYSTEM}.sbom.facts"))
    (plc,) = facts["guests"]
    assert "-linux-rt-" in facts["host"]["kernel"] and "-linux-dovetail-" in plc["kernel"]
    assert (
        f'\nversion = "{facts["takt_version"]}"' in (CHECKOUT / "pkgs/takt/Cargo.toml").read_text()
    )


def test_the_vm_has_no_card_and_no_way_into_the_plant(flake):
    texts = texts_in_closure(derivation(flake, f"packages.{SYSTEM}.vm"))
    assert "restrict=on" in texts["run-nixos-vm"] and "-smp 6" in texts["run-nixos-vm"]
    plan = json.loads(texts["takt-plan.json"])
    assert (plan["gate"], plan["guests"]["plc"]["pci"]) == (None, [])
    assert (plan["boot"]["isolated_cpus"], plan["boot"]["memory_mib"]) == ([4], 7168)


def test_generated_scripts_pass_shellcheck(flake, tmp_path):
    texts = texts_in_closure(derivation(flake, f"{PLANTPC}.toplevel"))
    ours = {
        name: text
        for name, text in texts.items()
        if text.startswith("#!") and ("/bin/takt " in text or "takt-ram" in text or "takt" in name)
    }
    assert "microvm-plc-microvm-run" in ours
    for name, text in ours.items():
        (tmp_path / name).write_text(text)
    run("shellcheck", "--shell=bash", "--severity=warning", *ours, cwd=tmp_path)


@pytest.fixture(scope="module")
def statistics(tmp_path_factory):
    return tmp_path_factory.mktemp("nix") / "statistics.json"


@pytest.fixture(scope="module")
def checks(flake, statistics):
    """In one process, as `nix flake check` evaluates them."""
    with mock.patch.dict(os.environ, NIX_SHOW_STATS="1", NIX_SHOW_STATS_PATH=str(statistics)):
        return flake.evaluate(f"checks.{SYSTEM}", "builtins.mapAttrs (_: it: it.drvPath)")


@pytest.mark.usefixtures("checks")
def test_the_checks_do_not_pile_up_in_memory(statistics):
    """The limit that docs/testing.md states. Chance alone moves the figure by gigabytes."""
    assert json.loads(statistics.read_text())["gc"]["heapSize"] < 8e9


def test_every_released_check_is_there_and_scenarios_share_a_machine(checks):
    assert set(RELEASED_CHECKS.split()) <= checks.keys()
    assert checks["tunings"] == checks["vfio"] != checks["vfio-twins"]


def test_the_driver_waits_half_an_hour_for_an_emulated_boot(checks, tmp_path):
    graph = graph_of(checks["plantpc-boots"])
    (driver,) = (
        it["env"] for it in graph.values() if it["env"].get("pname") == "nixos-test-driver"
    )
    run("cp", "-rT", "--no-preserve=mode", driver["src"], tmp_path)
    run("bash", "-ec", driver["postPatch"], cwd=tmp_path)
    source = (tmp_path / "test_driver/machine/__init__.py").read_text()
    tries, timeout_s = re.search(
        r"range\((\d+)\):\s+if shell_ready\(timeout_secs=(\d+)\)", source
    ).groups()
    assert int(tries) * int(timeout_s) >= 1800


def test_the_nixos_tests_take_turns_and_their_scripts_pass_the_drivers_checks(checks, tmp_path):
    library = input_path("nixpkgs") / "nixos/lib"
    scripts = []
    for test in {it for it in checks.values() if "-test-run-" in it}:
        graph = graph_of(test)
        assert "/bin/flock " in attributes_of(graph[test])["buildCommand"]
        (driver,) = (it["env"] for it in graph.values() if "testScript" in it["env"])
        # Or the test never ends.
        made = driver["testScript"].count("create_machine(")
        assert made == driver["testScript"].count("machines_qemu.append("), driver["name"]
        hints = re.findall(r"\w+ = create_fake_\w+\(\)", driver["buildCommand"])
        prelude = (library / "test-script-prepend.py").read_text()
        scripts.append(tmp_path / f"{driver['name']}.py")
        scripts[-1].write_text("\n".join([prelude, *hints, driver["testScript"]]))
    assert scripts
    python = Path(shutil.which("ty") or "").parent / "python"
    run(
        "ty",
        "check",
        "--python",
        python,
        "--extra-search-path",
        library / "test-driver/src",
        cwd=tmp_path,
    )
    run("ruff", "check", "--isolated", "--no-cache", "--select", "F", *scripts)
