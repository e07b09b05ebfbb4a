# The vCPU has its CPU to itself, or the guest does not run.
# Plays on: testbench
boot()

with subtest("The vCPU alone is on CPU 1 at FIFO; QEMU is not root"):
    pid, vcpu = qemu_pid(), vcpu_tid()
    assert machine.succeed(f"ps -o uid= -p {pid}").strip() == str(FIRST_GUEST_UID)
    threads = machine.succeed(f"ps -L -o tid=,cls=,rtprio=,comm= -p {pid}").splitlines()
    assert any("vhost-" in thread for thread in threads), threads
    for thread in threads:
        tid, policy, priority = thread.split()[:3]
        cpus = machine.succeed(f"taskset -cp {tid}").split()[-1]
        expected = ("1", "FF", "1") if int(tid) == vcpu else ("0", "TS", "-")
        assert (cpus, policy, priority) == expected, f"{thread} is on CPU {cpus}"

with subtest("Under host load the vCPU is never preempted or moved"):
    report = takt("bench --duration 20s --load cpu,cache,memory,disk,network", status=1)
    assert report["samples"] > 0 and report["interruption"] is None, report
    (counts,) = report["vcpus"]
    assert (counts["involuntary_switches"], counts["migrations"]) == (0, 0), counts

with subtest("A thread that does preempt it is counted"):
    machine.succeed(
        "(sleep 1; while sleep 0.5; do chrt -f 50 taskset 2 true; done) >&2 & echo $! > /run/pest"
    )
    report = takt("bench --duration 3s", status=1)
    machine.succeed("kill $(cat /run/pest)")
    assert report["vcpus"][0]["involuntary_switches"] > 0, report

with subtest("The audit names a vCPU that lost its priority"):
    machine.succeed(f"chrt --other -p 0 {vcpu}")
    assert unacceptable_findings()["guest.plc.vcpu0"]["found"] == "CPU 1, normal"

with subtest("A guest that cannot be pinned does not run"):
    # A cpuset without CPU 1 makes the kernel refuse the affinity.
    fence = "/run/systemd/system/microvm@plc.service.d/fence.conf"
    machine.succeed(f"mkdir -p $(dirname {fence})")
    machine.succeed(f"printf '[Service]\\nAllowedCPUs=0\\nRestart=no\\n' > {fence}")
    machine.succeed("systemctl daemon-reload")
    machine.fail("systemctl restart microvm@plc")
    assert qemu_pid() == 0
    attempt = machine.succeed("systemctl show --property InvocationID --value microvm@plc").strip()
    journal = read_journal(f"_SYSTEMD_INVOCATION_ID={attempt}")
    assert "cannot move thread" in journal and "SeaBIOS" not in journal, journal
    assert unacceptable_findings()["guest.plc.running"]["found"].startswith("not running")

with subtest("It starts again once it can be pinned"):
    machine.succeed(f"rm {fence}; systemctl daemon-reload; systemctl start microvm@plc")
    wait_for_guest()
    takt("audit")
