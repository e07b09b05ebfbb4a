"""Boot the emulated plant PC, then show its audit and a benchmark."""

import sys

from .plant import plant, step
from .system import System

BENCHMARK = "takt bench --duration 30s --histogram-us 20000 --load cpu,cache,memory,disk,network"


def main() -> int:
    print("An emulated plant PC, with a PREEMPT_RT host, a pinned guest and a passed card.")
    with plant(System("testbench")) as machine:
        with step("Booting and tuning the host"):
            machine.wait_for_unit("takt-apply.service")
        with step("Handing over the card, and pinning the guest"):
            machine.wait_for_unit("microvm@plc.service")
        with step("Booting the guest"):
            machine.wait_until_succeeds("takt guest status plc 2>&1")
        audit_status, audit = machine.execute("takt audit")
        print(f"\n$ takt audit\n{audit}")
        with step("Measuring the guest's latency under host load"):
            bench_status, report = machine.execute(BENCHMARK)
        print(f"\n$ {BENCHMARK}\n{report}")
    print("No emulated run can pass: emulation alone costs milliseconds. For real figures,")
    print("boot 'nix build .#host-iso' on the machine itself and run the same two commands.")
    return 0 if audit_status == 0 and bench_status == 1 else 1


if __name__ == "__main__":
    sys.exit(main())
