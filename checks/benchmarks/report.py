"""Time `takt report` on logs of 12 and 120 hours: report.py PATH/TO/takt (a release build).

It makes its own logs. It fails if 12 hours take 0.1 s of CPU, or 120 hours over eleven times as
long. Run it with:

    checks/env sh -c 'cargo build --release --manifest-path pkgs/takt/Cargo.toml &&
      python3 checks/benchmarks/report.py "$CARGO_TARGET_DIR/release/takt"'
"""

import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

REPEATS = 21
PERIOD_US = 250
MAX_CPU_S = 0.1
MAX_GROWTH = 11
TITLES = "RTH|----lat min|----lat avg|----lat max|-overrun|---msw|---lat best|--lat worst"


def clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def latency_log(seconds: int) -> str:
    """What `latency -h -s -T seconds` prints, with invented figures."""
    rng = random.Random(1)
    lines = [f"== Sampling period: {PERIOD_US} us", "== Test mode: periodic user-mode task"]
    buckets: Counter[int] = Counter()
    worst = 0.0
    for second in range(1, seconds):
        if second % 21 == 1:
            mode = f"periodic user-mode task, {PERIOD_US} us period, priority 99"
            lines += [f"RTT|  {clock(second)}  ({mode})", TITLES]
        late = round(rng.triangular(6, 30, 10), 3)
        worst = max(worst, late)
        buckets.update({4: 1_000_000 // PERIOD_US - 1, int(late): 1})
        lines.append(
            f"RTD|{4.1:11.3f}|{4.5:11.3f}|{late:11.3f}|{0:8}|{0:6}|{4.1:11.3f}|{worst:11.3f}"
        )
    lines += [f"HSD|    avg| {us:3} -{us + 1:3} | {buckets[us]:8}" for us in sorted(buckets)]
    lines.append(f"HSS|    avg| {buckets.total():9}|      4.003|      0.200")
    figures = f"{4.1:11.3f}|{4.5:11.3f}|{worst:11.3f}|{0:8}|{0:6}"
    lines.append(f"RTS|{figures}|    {clock(seconds)}/{clock(seconds)}")
    return "\n".join(lines) + "\n"


def cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command: list[str]) -> tuple[float, float]:
    """The wall and CPU time of the whole process."""
    started, used = time.perf_counter(), cpu_s()
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    taken = time.perf_counter() - started, cpu_s() - used
    assert json.loads(printed)["verdict"] == "pass"
    return taken


def main(takt: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        commands = {}
        for hours in (12, 120):
            log = Path(folder, f"{hours}.log")
            log.write_text(latency_log(hours * 3600))
            name = f"{hours:3} h, {log.stat().st_size / 1e6:4.1f} MB"
            commands[name] = [takt, "report", str(log), "--json"]
            commands[f"{name}, --html"] = [*commands[name], "--html", f"{folder}/report.html"]
        # In turns, so that other work on the machine slows all alike.
        rounds = [[measure(command) for command in commands.values()] for _ in range(REPEATS)]
    cpus = []
    for name, times in zip(commands, zip(*rounds, strict=True), strict=True):
        wall, cpu = map(statistics.median, zip(*times, strict=True))
        cpus.append(cpu)
        print(f"{name:24}  median {wall:.3f} s, CPU {cpu:.3f} s")
    print(f"Ten times the input costs {cpus[2] / cpus[0]:.1f} times the CPU time")
    if cpus[0] >= MAX_CPU_S or cpus[2] > MAX_GROWTH * cpus[0]:
        sys.exit(f"The targets are {MAX_CPU_S} s for 12 hours, and {MAX_GROWTH} times that for 120")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
