"""What a polling vCPU loses to the host's ordinary threads, and what waits for it.

It holds no target. The emulator lengthens every gap, so compare the counts and the totals.

Run it in checks/: ./env python3 -m benchmarks.fair_server
"""

import re
import shlex
import time
from dataclasses import dataclass

from rig.machine import Machine
from rig.plant import plant, step
from rig.system import System

SERVER = "/sys/kernel/debug/sched/fair_server/cpu1"
TRACE = "/sys/kernel/tracing/instances/gaps"
SWITCH = re.compile(
    r" ([\d.]+): sched_switch: .*prev_pid=(\d+) .*prev_state=(\S+) .*next_pid=(\d+)"
)

# It moves itself, and so holds no lock of the kernel's while it waits on the guest's CPU.
BUSY_THREAD = (
    "perl -e '$mask = pack(q(Q), 2); syscall(203, 0, 8, $mask); 1 while 1' & "
    "sleep 6; taskset -cp 0 $!; kill $!"
)
CHORES = {
    "busy thread, 6 s": BUSY_THREAD,
    "vm.stat_refresh": "cat /proc/sys/vm/stat_refresh",
}
MORE_CHORES = {
    "resize trace buffer": "echo $((1000 + RANDOM % 999)) > /sys/kernel/tracing/buffer_size_kb",
    "taskset -c 1 true": "taskset -c 1 true",
    "sync": "head -c 8M /dev/zero > /var/ballast; sync",
    "trace-cmd record": "trace-cmd record -B chore -o /run/chore.dat -e kvm:kvm_exit sleep 1",
    "compact memory": "echo 1 > /proc/sys/vm/compact_memory",
    "add and drop a link": "ip link add chore type veth; ip link del chore",
    "daemon-reload": "systemctl daemon-reload",
}


@dataclass
class Bench:
    machine: Machine
    vcpu: int

    def gaps_ms(self) -> list[float]:
        """Each time since the last call that the vCPU wanted its CPU and did not have it."""
        gaps, preempted_at = [], None
        trace = self.machine.succeed(f"cat {TRACE}/trace; echo > {TRACE}/trace")
        for at, previous, state, following in SWITCH.findall(trace):
            if int(previous) == self.vcpu and state.startswith("R"):
                preempted_at = float(at)
            elif int(following) == self.vcpu and preempted_at is not None:
                gaps.append(1000 * (float(at) - preempted_at))
                preempted_at = None
        return gaps

    def with_vcpu_demoted(self, command: str) -> None:
        self.machine.succeed(f"chrt -o -p 0 {self.vcpu}; {command}; chrt -R -f -p 1 {self.vcpu}")

    def chore(self, name: str, command: str, patience_s: int) -> None:
        self.gaps_ms()
        # Through a pipe, because polling would be most of the emulated host's load.
        script = shlex.quote(f"{command}; echo > /run/done")
        start = f"bash -c {script} >/dev/null 2>&1 &"
        started = time.monotonic()
        if self.machine.execute(f"exec 3<>/run/done; {start} read -t {patience_s} -u 3")[0] != 0:
            # It may hold the tracer's lock, so the gaps cannot be read.
            print(f"  {name:<22}not ended after {patience_s} s", flush=True)
            self.with_vcpu_demoted("read < /run/done")
            return
        took_s, gaps = time.monotonic() - started, self.gaps_ms()
        loss = f"longest {max(gaps, default=0):6.1f} ms, in all {sum(gaps):5.0f} ms"
        print(f"  {name:<22}{took_s:5.1f} s {len(gaps):4} gaps, {loss}", flush=True)

    def use_server(self, runtime_ns: int, period_ns: int) -> None:
        """As an ordinary thread, the polling vCPU keeps the server running for the writes."""
        knobs = [("runtime", 0), ("period", period_ns), ("runtime", runtime_ns)]
        self.with_vcpu_demoted("; ".join(f"echo {it} > {SERVER}/{knob}" for knob, it in knobs))

    def measure(self, title: str, chores: dict[str, str], patience_s: int = 15) -> None:
        print(f"{title} (emulated)", flush=True)
        for name, command in chores.items():
            self.chore(name, command, patience_s)


def main() -> None:
    with plant(System("testbench")) as machine:
        with step("Booting"):
            machine.wait_until_succeeds("takt guest status plc 2>&1")
        comm = machine.succeed(
            "grep -l '^CPU 0/KVM' /proc/$(pgrep -f '^[^ ]*qemu-system')/task/*/comm"
        )
        bench = Bench(machine, int(comm.split("/")[4]))
        machine.succeed(
            f"mkfifo /run/done; mkdir {TRACE}; cd {TRACE}; echo 2 > tracing_cpumask; "
            "echo 1 > events/sched/sched_switch/enable"
        )
        bench.measure("takt: no server, 10 us in 1 ms for each worker", CHORES | MORE_CHORES, 120)
        print("Kernel warnings:", machine.execute("dmesg | grep -c WARNING:")[1].strip())

        machine.succeed("systemctl stop takt-watch")
        machine.succeed("pgrep '^(kworker/1:|cpuhp/1$|backlog_napi/1$)' | xargs -n1 chrt -o -p 0")
        bench.measure("No server, and nothing else", CHORES)
        bench.use_server(50_000_000, 1_000_000_000)
        bench.measure("The kernel's default: 50 ms in 1 s", CHORES)
        bench.use_server(10_000, 1_000_000)
        bench.measure("A server of 10 us in 1 ms", CHORES)
        bench.use_server(10_000, 1_000_000_000)
        bench.measure("A server of 10 us in 1 s", CHORES)

        bench.use_server(0, 1_000_000_000)
        machine.succeed("takt apply; systemctl start takt-watch")
        with step("A reboot, with takt's settings again"):
            # Later, because the shell that would answer goes down with the rest.
            machine.succeed("(sleep 1; systemctl start --no-block reboot.target) >&2 &")
            machine.wait_for_shutdown()


if __name__ == "__main__":
    main()
