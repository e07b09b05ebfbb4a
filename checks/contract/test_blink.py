"""The example of guests/blink, on the rig's stand-in for IgH and the simulated slaves."""

import ctypes
import os
import subprocess
import threading

import pytest

from eval.flake import CHECKOUT, run
from rig.programs import C_PROGRAMS, compile_c
from scenarios.slaves import Line

from .on_a_tap import plugged_in

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="a network namespace needs root")
# At a cycle of 10 ms, the output is on for 50 cycles and off for 50.
OUTPUT = ["10000", "0", "1", "0x74616b74", "1", "0x7000", "3"]
ON, OFF = [4] * 50, [0] * 50


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("blink") / "takt-blink"
    compile_c(C_PROGRAMS["takt-blink"], path)
    return path


def play(program, file, frames, action):
    """Acts once the output has had so many frames. Returns its values, the status and the log."""
    line, is_due = Line(3), threading.Event()
    outputs = line.slaves[1].outputs

    def before_each_frame():
        if len(outputs) == frames and not is_due.is_set():
            is_due.set()
            action(line, process)
        return False

    line.loses = before_each_frame
    with plugged_in(line):
        process = subprocess.Popen([program, file, *OUTPUT], stderr=subprocess.PIPE, text=True)
        try:
            _, log = process.communicate(timeout=120)
        finally:
            process.kill()
    assert not line.slaves[0].outputs and not line.slaves[2].outputs
    return outputs, process.returncode, log


def cut_behind_the_output(line, _):
    line.reach = 2


@needs_root
def test_it_blinks_until_a_slave_drops_out_and_then_ends_with_its_output_off(program, tmp_path):
    outputs, status, log = play(program, tmp_path / "blinks", 111, cut_behind_the_output)
    # Its first frame finds the bus. It goes on for two cycles after the one that misses a slave.
    assert outputs == [0] + ON + OFF + ON[:13] + OFF[:3]
    assert status == 1 and "a slave has dropped out" in log
    assert (tmp_path / "blinks").read_text() == "version 1 blinks 2\n"


@needs_root
def test_it_counts_on_from_its_file_and_a_stop_turns_the_output_off(program, tmp_path):
    (tmp_path / "blinks").write_bytes(b"version 1 blinks 41\r\n")
    outputs, status, log = play(program, tmp_path / "blinks", 2, lambda _, it: it.terminate())
    assert status == 0 and "after 41 blinks" in log and outputs[-3:] == OFF[:3]
    blinks = sum(pair == (0, 4) for pair in zip(outputs, outputs[1:], strict=False))
    assert (tmp_path / "blinks").read_text() == f"version 1 blinks {41 + blinks}\n" and blinks


@pytest.mark.parametrize("content", ["", "version 2 blinks 7\n", "version 1 blinks 7x\n"])
def test_a_file_that_it_cannot_read_is_named_and_left(program, tmp_path, content):
    (tmp_path / "blinks").write_text(content)
    done = subprocess.run([program, tmp_path / "blinks", *OUTPUT], capture_output=True, text=True)
    assert done.returncode == 1 and "mend it, or remove it" in done.stderr
    assert (tmp_path / "blinks").read_text() == content


@pytest.mark.parametrize("drift_ppm, offset_ns", [(100, 400_000), (-100, 1_700_000), (0, -300_000)])
def test_the_cycle_falls_into_step_with_a_bus_whose_clock_drifts(tmp_path, drift_ppm, offset_ns):
    header, library = CHECKOUT / "guests/blink/src/bus_clock.h", tmp_path / "clock.so"
    run("gcc", "-shared", "-Dstatic=", "-Dinline=", "-x", "c", header, "-o", library)
    correction_ns = ctypes.CDLL(library).bus_clock_correction_ns
    correction_ns.argtypes = [ctypes.c_uint32, ctypes.c_uint64, ctypes.c_int64]
    correction_ns.restype = ctypes.c_int64
    cycle_ns, own_ns, phases_ns = 1_000_000, 0, []
    # Ten seconds, in which the bus' 32 bits run over twice.
    for cycle in range(10_000):
        passed_ns = own_ns + own_ns * drift_ppm // 1_000_000 + offset_ns
        phases_ns.append(min(passed_ns % cycle_ns, -passed_ns % cycle_ns))
        step_ns = correction_ns(passed_ns % (1 << 32), cycle * cycle_ns, cycle_ns)
        assert abs(step_ns) <= 1000
        own_ns += cycle_ns + step_ns
    assert max(phases_ns[1000:]) < 2000
