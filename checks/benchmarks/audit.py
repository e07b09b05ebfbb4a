"""Time `takt audit` on 80 CPUs: audit.py PATH/TO/takt (a release build) [SAVED-TREE].

It fails unless the tree and its snapshot each take under 100 ms of CPU. Run it with:

    checks/env sh -c 'cargo build --release --manifest-path pkgs/takt/Cargo.toml &&
      python3 checks/benchmarks/audit.py "$CARGO_TARGET_DIR/release/takt"'
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

GOLDEN_PLAN = Path(__file__).resolve().parents[1] / "golden/plantpc/plan.json"
CPUS = range(80)
HOUSEKEEPING = range(6)
IRQS = range(24, 566)
PER_CPU_THREADS = "cpuhp idle_inject irq_work migration rcuc ktimers ksoftirqd kworker backlog_napi"
BOUND_KERNEL_FLAGS = 0x0420_0000
REPEATS = 21
BUDGET_MS = 100


def write_plan(path: Path) -> None:
    """The example PC's, with 74 isolated CPUs: the audit asks most of those."""
    plan = json.loads(GOLDEN_PLAN.read_text())
    isolated = [cpu for cpu in CPUS if cpu not in HOUSEKEEPING]
    plan["boot"] |= {"housekeeping_cpus": list(HOUSEKEEPING), "isolated_cpus": isolated}
    plan["guests"]["plc"]["cpus"] = isolated[:8]
    path.write_text(json.dumps(plan))


def made_up_server() -> dict[str, str]:
    """The files that grow with a machine: its CPUs', its interrupts' and its threads'."""
    rows = [f"{irq}: {f'{irq:10} ' * len(CPUS)} IR-PCI-MSIX 1-edge  queue-{irq}" for irq in IRQS]
    flags = " ".join(f"flag{number}" for number in range(200))
    files = {
        "proc/interrupts": "\n".join([" ".join(f"CPU{cpu}" for cpu in CPUS), *rows]),
        "proc/cpuinfo": "".join(f"processor\t: {cpu}\nflags\t: {flags}\n\n" for cpu in CPUS),
    }
    for irq in IRQS:
        files[f"proc/irq/{irq}/smp_affinity_list"] = "0-5"
        files[f"proc/irq/{irq}/effective_affinity_list"] = str(irq % 6)
    for cpu in CPUS:
        folder = f"sys/devices/system/cpu/cpu{cpu}"
        files[f"{folder}/topology/thread_siblings_list"] = f"{cpu % 40},{cpu % 40 + 40}"
        files[f"{folder}/cpufreq/scaling_governor"] = "performance"
        files[f"{folder}/power/pm_qos_resume_latency_us"] = "n/a"
    threads = [(f"{name}/{cpu}", str(cpu)) for cpu in CPUS for name in PER_CPU_THREADS.split()]
    threads += [(f"irq/{irq}-queue", "0-5") for irq in IRQS]
    other_lines = "Field:\t00000000 00000000\n" * 50
    for pid, (name, cpus) in enumerate(threads, start=2):
        folder = f"proc/{pid}/task/{pid}"
        files[f"{folder}/stat"] = f"{pid} ({name}) S 2 0 0 0 -1 {BOUND_KERNEL_FLAGS}{' 0' * 43}"
        files[f"{folder}/status"] = f"{other_lines}Cpus_allowed_list:\t{cpus}"
    return files


def time_audit(label: str, command: list[str | Path]) -> float:
    """Prints the medians for the whole process, and returns that of its CPU time."""
    findings = json.loads(subprocess.run(command, capture_output=True).stdout)["findings"]
    walls_ms, cpus_ms = [], []
    for _ in range(REPEATS):
        started = time.perf_counter()
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        walls_ms.append(1000 * (time.perf_counter() - started))
        cpus_ms.append(1000 * (usage.ru_utime + usage.ru_stime))
    wall_ms, cpu_ms = statistics.median(walls_ms), statistics.median(cpus_ms)
    print(f"{label}: {len(findings)} findings, {wall_ms:.0f} ms wall, {cpu_ms:.0f} ms CPU")
    return cpu_ms


def main(takt: str, saved_tree: str | None = None) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        plan, snapshot = Path(scratch, "plan.json"), Path(scratch, "snapshot.json.gz")
        write_plan(plan)
        tree = Path(saved_tree or f"{scratch}/tree")
        for name, text in ({} if saved_tree else made_up_server()).items():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).write_text(text + "\n")
        saving = [takt, "snapshot", "--root", tree, "--plan", plan, "--out", snapshot]
        subprocess.run(saving, check=True, stdout=subprocess.DEVNULL)
        audit = [takt, "audit", "--json", "--plan", plan, "--root"]
        worst_ms = max(
            time_audit("Tree", [*audit, tree]),
            time_audit(f"Snapshot of {snapshot.stat().st_size >> 10} KiB", [*audit, snapshot]),
        )
    print(f"{'Within' if worst_ms < BUDGET_MS else 'OVER'} the budget of {BUDGET_MS} ms")
    return int(worst_ms >= BUDGET_MS)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
