# The host is tuned, the audit notices when it is not, and nothing starves behind the guest.
# Plays on: testbench
boot()

SCHEDULER = "/sys/kernel/debug/sched"
WORKQUEUES = "/sys/devices/virtual/workqueue"
MACHINE_CHECK = "/sys/devices/system/machinecheck/machinecheck0"
# Each finding, with a file and a value that undo it.
FILES = {
    "memory.ksm": ("/sys/kernel/mm/ksm/run", "1"),
    "irq.default-affinity": ("/proc/irq/default_smp_affinity", "3"),
    "irq.on-isolated-cpus": ("/proc/irq/8/smp_affinity_list", "0-1"),
    "workqueue.unbound": (f"{WORKQUEUES}/cpumask", "3"),
    "workqueue.writeback": (f"{WORKQUEUES}/writeback/cpumask", "3"),
    "sysctl.kernel.sched_rt_runtime_us": ("/proc/sys/kernel/sched_rt_runtime_us", "950000"),
    "sysctl.kernel.timer_migration": ("/proc/sys/kernel/timer_migration", "1"),
    "sysctl.vm.stat_interval": ("/proc/sys/vm/stat_interval", "1"),
    "mce.check_interval": (f"{MACHINE_CHECK}/check_interval", "300"),
    "mce.ignore_ce": (f"{MACHINE_CHECK}/ignore_ce", "0"),
    "parameter.kvm.halt_poll_ns": ("/sys/module/kvm/parameters/halt_poll_ns", "200000"),
    "parameter.kvm.nx_huge_pages": ("/sys/module/kvm/parameters/nx_huge_pages", "Y"),
    "parameter.rcupdate.rcu_cpu_stall_suppress": (
        "/sys/module/rcupdate/parameters/rcu_cpu_stall_suppress",
        "0",
    ),
    "cpu1.resume-latency": ("/sys/devices/system/cpu/cpu1/power/pm_qos_resume_latency_us", "0"),
    "pcie.aspm": ("/sys/bus/pci/devices/0000:01:00.0/link/l0s_aspm", "1"),
    "cpu1.fair-server": (f"{SCHEDULER}/fair_server/cpu1/runtime", "50000000"),
    "scheduler.budget-timer": (f"{SCHEDULER}/features", "NO_HRTICK_DL"),
}


def preemptions():
    status = read(f"/proc/{vcpu_tid()}/status")
    return int(status.split("nonvoluntary_ctxt_switches:")[1].split()[0])


with subtest("The audit passes, and says that the machine is emulated"):
    audit = takt("audit")
    assert audit["passed"] and audit["emulated"], audit

with subtest("The kernel agrees with the audit"):
    assert "PREEMPT_RT" in machine.succeed("uname -v")
    assert read("/sys/devices/system/cpu/isolated") == "1"
    assert read("/sys/devices/system/cpu/nohz_full") == "1"
    assert read("/sys/kernel/mm/hugepages/hugepages-1048576kB/free_hugepages") == "0"
    machine.succeed("grep -P '^Cpus_allowed_list:\\t0$' /proc/1/status")
    machine.succeed("chrt -p $(pgrep -x rcuc/1) | grep 'priority: 4$'")
    machine.succeed("chrt -p $(pgrep -x cpuhp/1) | grep ' 10000/1000000/1000000$'")

with subtest("A busy thread that goes to the guest's CPU takes nothing from it, and is sent back"):
    before = preemptions()
    # Started on CPU 0, and moved while it waits there for this shell.
    stray = machine.succeed("yes >/dev/null 2>&1 & taskset -cp 1 $! >/dev/null; echo $!").strip()
    machine.wait_until_succeeds(f"taskset -cp {stray} | grep ': 0$'", timeout=120)
    machine.succeed(f"kill {stray}")
    assert preemptions() == before

with subtest("Commands that need the guest's CPU end"):
    before = preemptions()
    machine.succeed("timeout 120 cat /proc/sys/vm/stat_refresh")
    assert preemptions() > before, "no worker ran on the guest's CPU"
    trace = "/sys/kernel/tracing/instances/chore"
    machine.succeed(f"mkdir {trace}; echo 2000 > {trace}/buffer_size_kb; rmdir {trace}; sync")
    machine.succeed("timeout 120 taskset -c 1 true")

with subtest("A module that comes late finds the tunings made again"):
    machine.succeed("echo 1 > /sys/kernel/mm/ksm/run; modprobe dummy numdummies=0")
    machine.wait_until_succeeds("grep -x 0 /sys/kernel/mm/ksm/run", timeout=120)
    machine.succeed("rmmod dummy")

with subtest("The audit names each live tuning that is undone"):
    # Or it would mend some of them first.
    machine.succeed("systemctl stop takt-watch")
    threads = {
        it["id"]: "rcub/0" if it["id"] == "thread.rcub0" else it["id"].split(".")[-1] + "/1"
        for it in audit["findings"]
        if "thread." in it["id"] and it["status"] == "pass"
    }
    assert {"rcub/0", "rcuc/1", "ksoftirqd/1", "irq_work/1"} <= set(threads.values()), threads
    # A link takes only the sleep states that the policy allows.
    machine.succeed("echo powersave > /sys/module/pcie_aspm/parameters/policy")
    machine.succeed(
        "; ".join(
            [f"echo {value} > {path}" for path, value in FILES.values()]
            + [f"chrt --fifo -p 3 $(pgrep -x {name})" for name in threads.values()]
            + ["chrt --other -p 0 $(pgrep -x cpuhp/1)"]
        )
    )
    machine.succeed("systemd-run --unit intruder --property CPUAffinity=0-1 $(type -P sleep) 900")
    machine.wait_until_succeeds("pgrep -f '^[^ ]*sleep 900'")

    causes = {name: finding["found"] for name, finding in unacceptable_findings().items()}
    assert causes.pop("irq.on-isolated-cpus").startswith("IRQ 8 (rtc0)")
    assert causes.pop("threads.on-isolated-cpus").startswith("sleep (")
    assert causes.pop("threads.workers-without-budget").startswith("cpuhp/1 (")
    expected = {name: "CPU 0-1" if value == "3" else value for name, (_, value) in FILES.items()}
    del expected["irq.on-isolated-cpus"]
    expected["pcie.aspm"] = "l0s_aspm of 0000:01:00.0"
    expected |= dict.fromkeys(threads, "FIFO 3")
    expected |= dict.fromkeys(
        ["upkeep.starvation", "upkeep.timestamps"], "takt watch is not running"
    )
    assert causes == expected, set(causes.items()) ^ set(expected.items())

with subtest("takt apply mends them all, and that was every one that this machine has"):
    applied = {it["id"] for it in takt("apply")["findings"] if it["status"] == "pass"}
    untried = {it for it in applied - set(FILES) - set(threads) if not it.startswith("threads.")}
    assert not untried, untried
    machine.succeed("systemctl stop intruder; systemctl start takt-watch")
    machine.wait_until_succeeds("takt audit", timeout=120)
    machine.fail("dmesg | grep 'WARNING:.*kernel/sched'")
