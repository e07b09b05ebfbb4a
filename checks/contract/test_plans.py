"""The golden plans, against the program."""

import json
import os
import re
import subprocess
import tarfile
from pathlib import Path

import pytest

from eval.flake import CHECKOUT, run
from eval.golden_files import GOLDEN

EVERY_TUNING = sorted(GOLDEN.glob("every-tuning/*"))
# Enough of a machine that the findings with a name of its own appear.
FILES = {
    "proc/cmdline": "",
    "sys/devices/system/cpu/intel_uncore_frequency/package_00_die_00/max_freq_khz": "1",
    "sys/devices/system/cpu/intel_pstate/no_turbo": "1",
    "sys/fs/resctrl/info/L3/cbm_mask": "7ff",
    "sys/fs/resctrl/info/L3/min_cbm_bits": "1",
    "sys/fs/resctrl/info/MB/bandwidth_gran": "10",
    "sys/fs/resctrl/info/MB/min_bandwidth": "10",
    "sys/fs/resctrl/schemata": "L3:0=7ff\nMB:0=100",
    "sys/devices/system/cpu/cpu1/cache/index3/id": "0",
}


@pytest.fixture(scope="module")
def takt():
    # As `cargo test` builds it, so that it is not built twice.
    run("cargo", "test", "--no-run", "--locked", cwd=CHECKOUT / "pkgs/takt")
    return Path(os.environ["CARGO_TARGET_DIR"], "debug/takt")


def machine(root, files):
    for name, text in ({"sys/kernel/none": ""} | files).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def test_takt_reads_every_plan(takt):
    plans = list(GOLDEN.glob("**/plan.json"))
    assert len(plans) > 20
    for plan in plans:
        run(takt, "check-plan", plan)


def test_a_bundle_shows_each_of_takts_own_parameters(takt, tmp_path):
    assert EVERY_TUNING
    for host in EVERY_TUNING:
        files = {"proc/cmdline": "", "run/takt/plan.json": (host / "plan.json").read_text()}
        bundle = tmp_path / f"{host.name}.tar.gz"
        command = [takt, "bundle", "--root", machine(tmp_path / host.name, files), "--out", bundle]
        subprocess.run(command, capture_output=True, check=False)
        with tarfile.open(bundle) as archive:
            plan = json.load(archive.extractfile("takt-bundle/snapshot.json"))["plan"]
        own = (host / "own-parameters").read_text().split()
        assert set(own) - set(plan["boot"]["kernel_parameters"]) == set()


def test_an_audit_has_each_finding_that_the_table_names(takt, tmp_path):
    found, named = set(), set()
    for host in EVERY_TUNING:
        named |= set((host / "findings").read_text().split())
        for name, files in {"bare": {}, "equipped": FILES}.items():
            root = machine(tmp_path / name, files)
            command = [takt, "audit", "--json", "--root", root, "--plan", host / "plan.json"]
            audit = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
            found |= {it["id"] for it in audit["findings"]}
    # The table writes what varies in capitals, as in cpuN.governor.
    patterns = [re.sub("NAME|GROUP|DIE|N\\b", ".+", it) for it in named]
    assert named
    assert [it for it in patterns if not any(re.fullmatch(it, one) for one in found)] == []
