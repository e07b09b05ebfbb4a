"""The simulated EtherCAT slaves, against masters that others wrote."""

import json
import os
import sys
from pathlib import Path

import pytest

from eval.flake import run
from scenarios.slaves import OP, Line

from .on_a_tap import plugged_in

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="a network namespace needs root")


@pytest.mark.parametrize("master", ["soem", "kickcat"])
def test_a_foreign_master_takes_them_to_op_and_gets_its_outputs_back(master):
    line = Line(3)
    with plugged_in(line):
        done = run(
            "timeout", "120", sys.executable, Path(__file__).with_name("foreign_masters.py"), master
        )
    assert json.loads(done.stdout.splitlines()[-1]) == [[0x11], [0x22], [0x84]]
    assert [(it.memory[0x130], it.outputs[-1]) for it in line.slaves] == [
        (OP, 0x11),
        (OP, 0x22),
        (OP, 0x84),
    ]
