"""The golden units, against systemd."""

import re
import shutil

import pytest

from eval import golden_files
from eval.flake import CHECKOUT, run


def distinct_unit_sets():
    """The units of each host and guest, each set once."""
    sets = {}
    for host, files in golden_files.read_all().items():
        for name, text in files.items():
            owner, separator, unit = f"{host}/{name}".partition("/units/")
            if separator:
                sets.setdefault(owner, {})[unit] = text
    return {repr(it): pytest.param(it, id=owner) for owner, it in sets.items()}.values()


def test_no_switch_restarts_or_stops_a_guest():
    """The rig's stand-in restarts nothing, so this is what holds NixOS' own program back."""
    drop_in = golden_files.read("plantpc")["units/microvm@plc.service.d/overrides.conf"]
    assert {"X-RestartIfChanged=false", "X-StopOnRemoval=false"} <= set(drop_in.splitlines())


@pytest.mark.parametrize("texts", distinct_unit_sets())
def test_systemd_accepts_our_units(texts, tmp_path):
    units = tmp_path / "units"
    for name, text in texts.items():
        (units / name).parent.mkdir(parents=True, exist_ok=True)
        (units / name).write_text(text)
    shutil.copy(CHECKOUT / "checks/rig/files/units/microvm@.service", units)
    (units / "tuned.service").write_text("[Service]\nExecStart=/usr/bin/true\n")
    names = [name.removesuffix(".d/overrides.conf") for name in texts]
    for file in filter(lambda path: path.is_file(), units.rglob("*")):
        # The programs are not built, and systemd checks that they exist.
        programs = r'(?m)^(Exec\w+=[-+!]*)"?/\S+'
        file.write_text(re.sub(programs, r"\1/usr/bin/true", file.read_text()))
    environment = f"SYSTEMD_UNIT_PATH={units}:"
    done = run("env", environment, "systemd-analyze", "verify", "--man=no", *names)
    assert done.stdout + done.stderr == ""
