"""Run `takt tour` on the emulated plant PC: the timer, a plant's day, the bus, and polling.

It takes one to two hours, wants two cores to itself, and leaves its runs in bench-results/. The
targets are those of pkgs/takt/crates/report/src/tour/targets.rs. A missed one is a result, and
does not fail the script.

Run it with `make bench`, or: cd checks; ./env python3 -m benchmarks.tour
"""

import argparse
import base64
import io
import json
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from eval.golden_files import GOLDEN
from rig import boot_menu, debian
from rig.archive import Tree
from rig.image import build_takt
from rig.machine import Machine, MachineError
from rig.plant import plant, step
from rig.system import System
from scenarios.slaves import Line

RESULTS = Path(__file__).resolve().parents[2] / "bench-results"
# Emulation cannot keep a shorter period.
PERIOD_US = 10000
PARTS = ["polling", "bus", "day", "timer"]
# QEMU answers pings at that address itself.
BUS = "--bus --load disk,nic=10.0.2.2"
RELEASE_COUNT = "takt console plc --log | grep -c 'outputs are moving'"
TUNED_PROFILE = "realtime-virtual-host"


class TouredSystem(System):
    """A system of a folder in checks/golden/, with Debian's TuneD for nixpkgs'."""

    def __init__(self, family: str, name: str, stages: "list[TouredSystem] | None" = None) -> None:
        super().__init__(f"{family}/{name}")
        self.name, self.stages = name, stages or []
        for unit in ("takt-tour.service", "tuned.service.d/overrides.conf"):
            if text := self.golden.get(f"units/{unit}"):
                # They run many of Debian's programs.
                self.golden[f"units/{unit}"] = re.sub(r'Environment="PATH=.*\n', "", text)
        for number, stage in enumerate(self.stages):
            self.other_boot_files |= boot_menu.stage_entry(stage.boot_entry(), number)

    def add_to(self, tree: Tree, takt: Path) -> None:
        super().add_to(tree, takt)
        for stage in self.stages:
            tree.add_link(f"{self.path}/specialisation/{stage.name}", stage.path)
        if tuned_files := {it: text for it, text in self.golden.items() if it.startswith("etc/")}:
            for name, text in tuned_files.items():
                tree.add_file(f"/{name}", text)
            unit = "systemd/system/tuned.service"
            tree.add_file(f"{self.path}/etc/{unit}", debian.read(f"/usr/lib/{unit}"))
            for path in re.findall(r"/nix/store/[\w.-]+/bin/tuned-adm", repr(self.golden)):
                tree.add_link(path, "/usr/sbin/tuned-adm")


def wait_for_releases(machine: Machine, times: int) -> None:
    """The console's log outlasts a boot, so it would also show a release during the tour."""
    machine.wait_until_succeeds("journalctl -a -b -u microvm@plc | grep 'outputs are moving'")
    machine.wait_until_succeeds(f"test $({RELEASE_COUNT}) = {times}", timeout=30)


def check_peer(machine: Machine, peer: System) -> None:
    """A peer that was set up badly would be an easy win."""
    machine.succeed(f"grep \"profile '{TUNED_PROFILE}' applied\" /var/log/tuned/tuned.log")
    line = machine.succeed("grep ^TUNED_BOOT_CMDLINE= /etc/tuned/bootcmdline")
    wanted = line.split('"')[1].split()
    if not wanted or set(wanted) - set(peer.command_line.split()):
        raise MachineError(f"TuneD asks for {wanted}, but the stage has {peer.command_line}")
    machine.fail("test -e /etc/modprobe.d/kvm.rt.tuned.conf")


def fetch(machine: Machine, folder: str, name: str) -> Path:
    """Replaces the folder of that name in RESULTS by the plant's."""
    packed = base64.b64decode(machine.succeed(f"tar -czC {folder} . | base64"))
    shutil.rmtree(RESULTS / name, ignore_errors=True)
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        archive.extractall(RESULTS / name, filter="data")
    return RESULTS / name


def report(folder: Path, *flags: str | Path) -> str:
    """Outside the plant, where reading the runs takes a minute."""
    command = [build_takt(), "tour", "report", folder, *flags]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout


def play_boots(machine: Machine, planned: int) -> None:
    """A system that goes down adds a boot, in which the full system records that."""
    for number in range(1, 2 * planned + 1):
        with step(f"Boot {number}, unattended; {planned} are planned"):
            machine.start()
            machine.wait_for_shutdown()
        if b"takt: the tour is over" in machine.console_log.read_bytes():
            return
    raise MachineError(f"the tour has not ended after {2 * planned} boots")


def take_tour(machine: Machine, name: str, flags: str, boots: int) -> Path:
    """Starts on the full system, and ends on it."""
    releases = int(machine.succeed(RELEASE_COUNT))
    print(f"$ takt tour start {flags}", flush=True)
    # The reboot could cut the answer off.
    machine.succeed(f"systemd-run --on-active=1 takt tour start {flags}")
    machine.wait_for_shutdown()
    play_boots(machine, boots)
    with step("The machine is back on the full system, and releases its guest"):
        machine.succeed("test ! -e /var/lib/takt/tours/active")
        wait_for_releases(machine, releases + 1)
    results = fetch(machine, "$(ls -d /var/lib/takt/tours/2* | tail -n 1)", name)
    # Only this says why a system went down, and the next plant overwrites it.
    shutil.copy(machine.console_log, RESULTS / f"{name}-console.log")
    return results


def compare(part: str, arguments: argparse.Namespace) -> Path:
    family, rivals, flags = {
        "timer": ("tour", arguments.stages, f"--duration {arguments.duration}"),
        "day": ("tour", ["peer"], "--load day"),
        "bus": ("bus-tour", ["peer"], f"--duration {arguments.duration} {BUS}"),
    }[part]
    stages = {name: TouredSystem(family, name) for name in rivals}
    full = TouredSystem(family, "takt", list(stages.values()))
    if part == "day":
        for system in (full, *stages.values()):
            system.golden["unit-links"] += "".join(
                f"multi-user.target.wants/{it}.service\n" for it in ("sshd", "firewall")
            )
    flags += f" --rounds {arguments.rounds} --period-us {PERIOD_US}"
    flags += f" --patience {arguments.patience} --force"
    with plant(full, *stages.values()) as machine:
        Line(3).plug_into(machine.state_dir)
        with step("Booting the full system, and its trial"):
            wait_for_releases(machine, 1)
        results = take_tour(machine, part, flags, arguments.rounds * (len(stages) + 1))
        machine.succeed(f"test $(readlink /run/booted-system) = {full.path}")
        if "peer" in stages:
            check_peer(machine, stages["peer"])
    return results


def poll_the_bus(arguments: argparse.Namespace) -> Path:
    """This has no rival, and so needs only one boot."""
    system = System("variants/polling")
    # The example would hold the bus.
    system.golden["guests/plc/unit-links"] = "multi-user.target.wants/takt-agent.service\n"
    with plant(system) as machine:
        Line(3).plug_into(machine.state_dir)
        with step("Booting the system with a polling guest"):
            machine.wait_until_succeeds("takt guest status plc 2>&1")
        for number in range(1, arguments.rounds + 1):
            with step(f"Round {number} of {arguments.rounds}"):
                machine.succeed(f"takt tour record /tmp/polling takt {BUS} --duration 15s --force")
        return fetch(machine, "/tmp/polling", "polling")


def main() -> int:
    stage_names = sorted(it.name for it in GOLDEN.glob("tour/*") if it.name != "takt")
    parser = argparse.ArgumentParser(prog="make bench B=", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--duration", default="20s")
    parser.add_argument("--patience", default="60s", help="until a guest counts as stalled")
    parser.add_argument(
        "--stages", nargs="+", choices=stage_names, default=stage_names, help="for the timer"
    )
    arguments = parser.parse_args()
    is_broken = False
    for part in arguments.parts:
        results = poll_the_bus(arguments) if part == "polling" else compare(part, arguments)
        print(f"\n{report(results)}\nThe runs are in {results}.\n", flush=True)
        standings = json.loads(report(results, "--json"))
        # A missed target is a result, and so is a stall of the thesis' recipe.
        is_broken |= any(it["failures"] for it in standings["systems"] if it["name"] != "thesis")
        is_broken |= standings["boots_left"] > 0
    return int(is_broken)


if __name__ == "__main__":
    sys.exit(main())
