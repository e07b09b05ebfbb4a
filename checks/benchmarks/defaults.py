"""A/B runs of takt's doubtful defaults, in one boot of the emulated plant PC.

It takes the testbench for its card. The tunings in which that differs from the defaults do
nothing for a polling guest on AMD. It holds no target, and only its counts mean anything.

Run it with: cd checks; ./env python3 -m benchmarks.defaults
"""

import argparse
import itertools
import json
import shlex
from dataclasses import dataclass

from benchmarks.tour import PERIOD_US, fetch, report
from rig.machine import Machine
from rig.plant import plant, step
from rig.system import System

FOLDER = "/var/lib/takt/defaults"
PLAN = "/run/takt/plan.json"
VCPU = "$(grep -l '^CPU 0/KVM' /proc/$(pgrep qemu-system)/task/*/comm | cut -d/ -f5)"
HALT_POLL = "/sys/module/kvm/parameters/halt_poll_ns"
# What the option `idle` does to QEMU's arguments, as sed programs.
HALT = "s/ idle=poll//"
HALT_IN_GUEST = f"{HALT}; s/mem-lock=on/&,cpu-pm=on/; s/pmu=off/&,monitor=off/"


@dataclass
class Arm:
    name: str
    runner_edit: str = ""
    set_up: str = "true"
    undo: str = "true"


ARMS = [
    Arm("takt"),
    Arm(
        "timer-migration",
        set_up="sysctl kernel.timer_migration=1",
        undo="sysctl kernel.timer_migration=0",
    ),
    Arm("vcpu-priority-80", set_up=f"chrt -fp 80 {VCPU}", undo=f"chrt -fp 1 {VCPU}"),
    Arm(
        "card-irq-on-vcpu",
        set_up=f"cp {PLAN} /run/own.json; cp /run/on-vcpu.json {PLAN}; sleep 3;"
        " grep -x 1 /proc/irq/$(grep -m1 vfio-msix /proc/interrupts | tr -dc '0-9:' | cut -d: -f1)"
        "/smp_affinity_list",
        undo=f"cp /run/own.json {PLAN}; sleep 3",
    ),
    Arm("halt-poll-200us", HALT, f"echo 200000 >{HALT_POLL}"),
    Arm("halt-poll-0", HALT, f"echo 0 >{HALT_POLL}"),
    Arm("cpu-pm", HALT_IN_GUEST),
    Arm("cpu-pm-with-tick", f"{HALT_IN_GUEST}; s/tsc=nowatchdog/& nohz=off/"),
]


def restart_guest(machine: Machine, runner: str, edit: str) -> None:
    machine.succeed(f"sed {shlex.quote(edit)} /run/runner >{runner}")
    machine.succeed("systemctl reset-failed; systemctl restart microvm@plc")
    machine.wait_until_succeeds("takt guest status plc 2>&1")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--duration", default="15s")
    arguments = parser.parse_args()
    flags = f"--duration {arguments.duration} --period-us {PERIOD_US} --force"

    with plant(System("testbench")) as machine:
        machine.lifetime_s *= arguments.rounds
        with step("Booting host and guest"):
            machine.wait_until_succeeds("takt guest status plc 2>&1")
        plan = json.loads(machine.succeed(f"cat {PLAN}"))
        runner = f"{plan['guests']['plc']['runner']}/bin/microvm-run"
        plan["guests"]["plc"]["interrupts"]["cpus"] = plan["guests"]["plc"]["cpus"]
        machine.succeed(f"echo {shlex.quote(json.dumps(plan))} >/run/on-vcpu.json")
        machine.succeed(f"cp {runner} /run/runner")
        present_edit = ""
        orders = itertools.islice(itertools.cycle([ARMS, ARMS[::-1]]), arguments.rounds)
        for arm in itertools.chain.from_iterable(orders):
            with step(arm.name):
                if arm.runner_edit != present_edit:
                    restart_guest(machine, runner, present_edit := arm.runner_edit)
                machine.succeed(arm.set_up)
                # An arm that stalls is in the table as such.
                status, said = machine.execute(f"takt tour record {FOLDER} {arm.name} {flags} 2>&1")
                if status:
                    print(said)
                machine.succeed(arm.undo)
        results = fetch(machine, FOLDER, "defaults")
    page = results / "comparison.html"
    print(f"\n{report(results, '--html', page)}\nThe page is {page}.")


if __name__ == "__main__":
    main()
