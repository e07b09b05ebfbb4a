"""What a machine can rebuild with no network."""

import functools
import re

import pytest

from .flake import attributes_of, graph_of
from .iso import KEY, on_plantpc

STORE_PATH = re.compile(r"/nix/store/[0-9a-z]{32}-[\w.+?=-]+")

# What docs/install.md promises to work with no network.
OFFLINE_CHANGES = {
    "every tuning off": """takt.tuning = lib.mapAttrs (_: it: lib.mkForce it.off)
      (import tunings { inherit lib; inherit (host) config; }).all;""",
    "the tunings that are off by default": """takt.tuning = {
      idle = "poll-all"; disableSmt = true; disableTurbo = true; trustTsc = true; haltPollNs = 0;
      sysctls."vm.swappiness" = 1; cacheWays.plc = 2; bypassIommuForHost = true; };
      boot.kernelParams = [ "quiet" ]; boot.kernel.sysctl."vm.dirty_ratio" = 5;""",
    "the machine, the guest and a key": KEY
    + """takt.machine.cpus = lib.mkForce "0-7"; takt.machine.idleCpus = "5";
      takt.machine.memoryMiB = lib.mkForce 16384; takt.machine.vendor = lib.mkForce "amd";
      takt.storage.maxMiB = 4096; networking.bridges.br0.interfaces = [ "eno2" ];
      takt.guests.plc.cpus = lib.mkForce "6-7"; takt.guests.plc.memoryMiB = lib.mkForce 3072;
      takt.guests.plc.idle = "halt"; takt.guests.plc.latency.maxUs = lib.mkForce 40;
      takt.guests.plc.interfaces = [ { bridge = "br0"; } ];
      takt.guests.plc.health.coreDumpsMiB = 512; takt.guests.plc.health.cycle = true;
      takt.guests.plc.pci = [ { address = "04:00.0"; id = "8086:1533"; fieldbus = true; } ];""",
    "the gate": """takt.gate.durationSeconds = 60; takt.gate.checks.network = null;
      takt.gate.watchdogSeconds = null; takt.gate.tries = 2;
      takt.gate.managementInterface = "eno1"; takt.gate.acceptEmulated = true;
      boot.loader.systemd-boot.configurationLimit = 5;""",
    "no gate": "takt.gate.enable = false;",
    "stages": 'takt.stages = [ "untuned" "qemu" "thesis" ];',
}


@functools.cache
def paths_kept_by(kit):
    """Only what the kit's files are sure to name. Their closures hold more."""
    graph = graph_of(kit)
    kept = set(STORE_PATH.findall(attributes_of(graph[kit])["text"]))
    for derivation in map(graph.get, graph[kit]["inputDrvs"]):
        if derivation["name"].startswith("inputDerivation"):
            attributes = attributes_of(derivation)
            assert not attributes.get("unsafeDiscardReferences", {}).get("out")
            # It writes out its shell variables, and nested values become none.
            for value in attributes.values():
                flat = value if isinstance(value, list) else [value]
                kept.update(STORE_PATH.findall(" ".join(it for it in flat if isinstance(it, str))))
    return kept


def missing_offline(flake, image, change):
    """The names of what Nix would have to download."""
    system = on_plantpc(flake, f"(changed {{ {change} }}).system.build.toplevel.drvPath")
    assert system != image["system"]["derivation"]
    graph, kept = graph_of(system), paths_kept_by(image["kit"])

    def is_source(name):
        return "hash" in graph[name]["outputs"].get("out", {})

    @functools.cache
    def downloads_for(name):
        """Nix builds what it lacks. Of a package, its name says more than all of its sources."""
        attributes = attributes_of(graph[name])
        if is_source(name) or attributes.get("src") in sources:
            return frozenset([graph[name]["name"]])
        return frozenset(
            download
            for it, wanted in graph[name]["inputDrvs"].items()
            if any(graph[it]["outputs"][out]["path"] not in kept for out in wanted["outputs"])
            for download in downloads_for(it)
        )

    sources = {graph[it]["outputs"]["out"]["path"] for it in filter(is_source, graph)}
    return downloads_for(system)


@pytest.mark.parametrize("change", OFFLINE_CHANGES)
def test_the_kit_holds_all_that_a_rebuild_needs(flake, image, change):
    assert missing_offline(flake, image, OFFLINE_CHANGES[change]) == set()


def test_the_kit_ends_at_a_new_package(flake, image):
    missing = missing_offline(flake, image, "environment.systemPackages = [ host.pkgs.hello ];")
    assert any("hello" in it for it in missing)
