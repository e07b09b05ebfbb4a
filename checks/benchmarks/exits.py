"""Time `takt exits` on traces of 100 MB and 1 GB: exits.py PATH/TO/takt (a release build).

It fails at 100 MB of memory, or if ten times the input costs over eleven times the CPU time.
Run it with:

    checks/env sh -c 'cargo build --release --manifest-path pkgs/takt/Cargo.toml &&
      python3 checks/benchmarks/exits.py "$CARGO_TARGET_DIR/release/takt"'
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

REASONS = ["MSR_WRITE", "PREEMPTION_TIMER", "EXTERNAL_INTERRUPT", "EPT_MISCONFIG"]
REPEATS = 3
MAX_MEMORY_MB = 100
MAX_RATIO = 11
# A small process in between: a child's peak memory starts at its parent's.
MEASURE = """
import os, sys, time
started = time.monotonic()
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=sys.stderr)
sys.exit(status != 0)
"""


def one_second(second: int) -> tuple[str, int]:
    """A guest's exits at 10 kHz, beside a host that starts 200 new tasks a second."""
    lines = []
    for period in range(10_000):
        vcpu = f"       CPU 0/KVM-700     [004] d..2... {second}.{period:04}"
        lines += [
            f"{vcpu}10: kvm_exit: vcpu 0 reason {REASONS[period % 4]} rip 0xffffffff81063af9"
            " info1 0x0000000000000001 info2 0x0000000000000000 intr_info 0x00000000\n",
            f"{vcpu}12: kvm_entry: vcpu 0, rip 0xffffffff81063afb\n",
            f"            make-{second * 200 + period // 50:<7} [000] d..2... "
            f"{second}.{period:04}50: sched_waking: comm=cc1 pid=4711 prio=120 target_cpu=000\n",
        ]
    return "".join(lines), 10_000


def write_trace(path: Path, size_bytes: int) -> int:
    exits = 0
    with path.open("w") as file:
        while file.tell() < size_bytes:
            text, count = one_second(1000 + exits // 10_000)
            file.write(text)
            exits += count
    return exits


def measure(takt: str, path: Path, exits: int) -> tuple[float, float, float]:
    """CPU time in s, time on the clock in s, and peak memory in MB."""
    command = [sys.executable, "-S", "-c", MEASURE, takt, "exits", str(path), "--json"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(run.stdout)["total"] == exits
    clock_s, cpu_s, memory_kib = map(float, run.stderr.split())
    return cpu_s, clock_s, memory_kib * 1024 / 1e6


def main() -> int:
    cpu_s_per_byte, peak_mb = [], 0.0
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        path = Path(scratch, "trace.txt")
        for size_bytes in (10**8, 10**9):
            exits = write_trace(path, size_bytes)
            runs = [measure(sys.argv[1], path, exits) for _ in range(REPEATS)]
            (cpu_s, clock_s, _), memory_mb = min(runs), max(run[2] for run in runs)
            size_mb = path.stat().st_size / 1e6
            print(f"{size_mb:.0f} MB: {cpu_s:.2f} s of CPU, {clock_s:.2f} s, {memory_mb:.0f} MB")
            cpu_s_per_byte.append(cpu_s / size_mb)
            peak_mb = max(peak_mb, memory_mb)
    ratio = 10 * cpu_s_per_byte[1] / cpu_s_per_byte[0]
    print(f"Ten times the input costs {ratio:.1f} times the CPU time.")
    return 0 if ratio <= MAX_RATIO and peak_mb < MAX_MEMORY_MB else 1


if __name__ == "__main__":
    sys.exit(main())
