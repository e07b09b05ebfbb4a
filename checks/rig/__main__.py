"""Run scenarios of checks/scenarios/ on the emulated plant PC."""

import argparse
import re
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path

from eval.golden_files import GOLDEN

from .machine import Machine
from .plant import plant, step
from .system import System

SCENARIOS = Path(__file__).resolve().parents[1] / "scenarios"
# Those of `make test`.
QUICK = ["benchmark", "pinning", "tunings", "vfio", "rollback", "switch"]


@dataclass
class Group:
    """Scenarios that share a machine, in an order in which each can follow the last."""

    scenarios: list[str]
    preludes: list[str]
    # Folders of checks/golden/. The first is the installed one.
    hosts: list[str]


def family(name: str, installed: str) -> list[str]:
    members = sorted((it.name for it in GOLDEN.glob(f"{name}/*")), key=lambda it: it != installed)
    return [f"{name}/{it}" for it in members]


def groups() -> list[Group]:
    """A scenario that boots one system directly names it in a line: `# Plays on: HOST`."""
    by_host: dict[str, Group] = {}
    for file in sorted(SCENARIOS.glob("*.py")):
        text = file.read_text()
        host = re.search(r"^# Plays on: (\S+)$", text, re.MULTILINE)
        if host and "\n# NixOS only: " not in text:
            group = by_host.setdefault(host[1], Group([], ["helpers"], [host[1]]))
            group.scenarios.append(file.stem)
            # A line `# Needs: FILE` names a file that is played before the scenario.
            group.preludes += re.findall(r"^# Needs: (\S+)$", text, re.MULTILINE)
    return [
        *by_host.values(),
        Group(
            ["rollback", "faults", "switch"],
            ["helpers", "generations"],
            family("generations", "offline"),
        ),
        Group(["update"], ["helpers", "generations"], family("programs", "first")),
        Group(["replace"], ["helpers", "generations", "installer"], family("replacement", "old")),
        Group(["ethercat"], ["helpers", "generations", "slaves"], family("buses", "good")),
    ]


def play(machine: Machine, files: list[str], systems: dict[str, System]) -> None:
    """As a NixOS test does: all files in one namespace."""
    paths = {Path(host).name: system.path for host, system in systems.items()}
    namespace = {"machine": machine, "subtest": step, "SYSTEMS": paths}
    for file in (SCENARIOS / f"{name}.py" for name in files):
        exec(compile(file.read_text(), file, "exec"), namespace)


def main() -> int:
    known = [scenario for group in groups() for scenario in group.scenarios]
    parser = argparse.ArgumentParser(prog="make rig S=", description=__doc__)
    parser.add_argument("scenarios", nargs="*", choices=known, help="default: all")
    parser.add_argument("--quick", action="store_true", help="those that 'make test' has time for")
    parser.add_argument("--list-long", action="store_true", help="name the others")
    arguments = parser.parse_args()
    # vfio also names vfio-twins, which needs another machine.
    named = tuple(f"{it}-" for it in arguments.scenarios or known)
    chosen = [it for it in known if f"{it}-".startswith(named)]
    if arguments.list_long:
        print(*sorted(set(known) - set(QUICK)))
        return 0
    if arguments.quick:
        chosen = QUICK
    passed = 0
    for group in groups():
        if not (due := [scenario for scenario in group.scenarios if scenario in chosen]):
            continue
        systems = {host: System(host) for host in group.hosts}
        try:
            with plant(*systems.values()) as machine:
                for scenario in due:
                    print(f"Scenario {scenario} (emulated)", flush=True)
                    play(machine, [*group.preludes, scenario], systems)
                    passed += 1
        except Exception:
            traceback.print_exc()
    failed = len(set(chosen)) - passed
    print(f"rig: {passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
