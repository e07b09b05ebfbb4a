"""What supervision and a program update cost.

It fails if a cycle's report takes 100 ns, if the host's 100 readings add 10 exits, or if an update
holds the outputs over 5 s longer than a restart does.

Run it with: cd checks; ./env python3 -m benchmarks.supervision [PART...]
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from rig.machine import Machine
from rig.plant import plant, step
from rig.system import System

HERE = Path(__file__).resolve().parent
MAX_REPORT_NS = 100
MAX_EXTRA_S = 5
# Reading ten times a second would add this many exits, if a reading made one.
COUNT_S = 10
READINGS = 10 * COUNT_S
ROUNDS = 2


def report() -> bool:
    """On this computer, with a file for the health memory."""
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as scratch,
        tempfile.TemporaryDirectory() as build,
    ):
        memory, program = Path(scratch, "health"), Path(build, "report_cycle")
        memory.write_bytes(b"TKHL\1".ljust(512 << 10, b"\0"))
        include = HERE.parents[1] / "pkgs/takt/include"
        subprocess.run(
            ["gcc", "-O2", f"-I{include}", HERE / "report_cycle.c", "-o", program], check=True
        )
        times_ns = [float(it) for it in subprocess.check_output([program, memory]).split()]
    print(
        f"A report: median {statistics.median(times_ns):.1f} ns, worst batch {max(times_ns):.1f} ns"
    )
    return max(times_ns) < MAX_REPORT_NS


def wait_for_cycle(machine: Machine) -> None:
    running = "grep -q '\"is_running\": true' /run/takt/health-plc.json"
    is_new = "grep -qw $(systemctl show -p MainPID --value microvm@plc) /run/takt/health-plc.json"
    machine.wait_until_succeeds(f"{is_new} && {running}")


def exits(machine: Machine) -> bool:
    """The guest's timers make exits all the time, and no reading could make one of those."""

    def count() -> int:
        counted = machine.succeed(f"takt exits --guest plc --duration {COUNT_S}s --force --json")
        reasons = json.loads(counted)["reasons"]
        print(f"    {reasons}")
        return sum(it for name, it in reasons.items() if name not in ("msr", "hlt", "vintr"))

    supervisor = "systemctl kill --kill-whom=main takt-supervise@plc --signal="
    counts: dict[str, list[int]] = {"STOP": [], "CONT": []}
    for signal in list(counts) * ROUNDS:
        machine.succeed(supervisor + signal)
        counts[signal].append(count())
    unread, read = (statistics.median(it) for it in counts.values())
    print(f"Other exits in {COUNT_S} s: {read} with {READINGS} readings, {unread} with none")
    return read - unread < READINGS / 10


def held_s(machine: Machine, command: str) -> float:
    """From the start of the guest's shutdown until the next program's first output."""
    machine.succeed(command)
    wait_for_cycle(machine)
    stops = machine.wait_until_succeeds(
        "journalctl -b -u microvm@plc -o short-unix | grep Stopping"
    )
    moved = machine.succeed(
        "date +%s.%N -d $(takt logs plc | grep 'are moving' | tail -n 1 | cut -d' ' -f1)"
    )
    return float(moved) - float(stops.splitlines()[-1].split()[0])


def update(machine: Machine, systems: list[System]) -> bool:
    restarts_s, updates_s = [], []
    for round_ in range(ROUNDS):
        restarts_s.append(held_s(machine, "takt guest restart plc"))
        system = systems[(round_ + 1) % 2].path
        machine.succeed(f"nix-env --profile /nix/var/nix/profiles/system --set {system}")
        machine.succeed(f"{system}/bin/switch-to-configuration boot")
        updates_s.append(held_s(machine, "takt guest update --yes"))
    restart_s, update_s = statistics.median(restarts_s), statistics.median(updates_s)
    print(
        f"Outputs stand still for {restart_s:.1f} s in a restart, and {update_s:.1f} s in an update"
    )
    return update_s <= restart_s + MAX_EXTRA_S


def in_rig() -> bool:
    systems = [System(f"programs/{it}") for it in ("first", "second")]
    with plant(*systems) as machine:
        with step("The first system is kept"):
            machine.wait_for_unit("takt-gate.service")
        print("Emulated, so no time below is a latency result.")
        return exits(machine) & update(machine, systems)


def main() -> int:
    parts = {"report": report, "rig": in_rig}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts, help="default: all")
    outcomes = [parts[name]() for name in parser.parse_args().parts or parts]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
