"""The golden units, against systemd."""

import re
import shutil

import pytest

from eval import goldens
from eval.flake import run

UNIT_FOLDERS = sorted(goldens.GOLDEN.glob("**/units"))


def test_no_switch_restarts_or_stops_a_guest():
    """The rig's stand-in restarts nothing, so this is what holds NixOS' own program back."""
    drop_in = goldens.committed()["plantpc/units/microvm@plc.service.d/overrides.conf"]
    assert {"X-RestartIfChanged=false", "X-StopOnRemoval=false"} <= set(drop_in.splitlines())


@pytest.mark.parametrize("folder", UNIT_FOLDERS, ids=lambda it: str(it.relative_to(goldens.GOLDEN)))
def test_systemd_accepts_our_units(folder, tmp_path):
    units = tmp_path / "units"
    # A generation's folder holds only what differs from the good one's.
    good = goldens.GOLDEN / re.sub(
        r"^generations/[^/]+", "generations/good", str(folder.relative_to(goldens.GOLDEN))
    )
    for source in filter(lambda it: it.exists(), (good, folder)):
        shutil.copytree(source, units, dirs_exist_ok=True)
    shutil.copy(goldens.CHECKOUT / "checks/rig/files/units/microvm@.service", units)
    (units / "tuned.service").write_text("[Service]\nExecStart=/usr/bin/true\n")
    names = [path.name.removesuffix(".d") for path in folder.iterdir()]
    for file in filter(lambda path: path.is_file(), units.rglob("*")):
        # The programs are not built, and systemd checks that they exist.
        programs = r"(?m)^(Exec\w+=[-+]*)/\S+"
        file.write_text(re.sub(programs, r"\1/usr/bin/true", file.read_text()))
    environment = f"SYSTEMD_UNIT_PATH={units}:"
    done = run("env", environment, "systemd-analyze", "verify", "--man=no", *names)
    assert done.stdout + done.stderr == ""
