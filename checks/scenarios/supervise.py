# A crash, a miss, a stalled cycle and a frozen guest are each noticed, and leave their evidence.
# Plays on: variants/supervised
boot()

SERVICE = "testbench-cycle"
# The program runs on vCPU 1, and its deadline is 3 s.
BUSY_THREAD = """chrt -f 50 taskset -c 2 perl -e '$0 = "planted"; 1 while time < $^T + 5'"""


def health():
    return json.loads(machine.execute("takt status --json")[1])["guests"][0]["health"] or {}


def wait_for_cycle():
    eventually(lambda: (health().get("cycle") or {}).get("is_running"))


def next_incident(kind, words):
    def find():
        listed = takt("incidents")["incidents"]
        return [it for it in listed if it["kind"] == kind and words in it["summary"]]

    return takt(f"incidents {eventually(find)[-1]['id']}")


def metrics():
    return machine.execute("takt metrics")[1]


def wait_for_restart(old_pid):
    eventually(lambda: qemu_pid() not in (0, old_pid))
    wait_for_cycle()
    wait_for_shell("plc")


def forget_starts():
    machine.succeed("systemctl reset-failed microvm@plc")


with subtest("The host sees the guest, its service and its cycle"):
    wait_for_cycle()
    wait_for_shell("plc")
    now = takt("status")["guests"][0]
    assert now["release"]["faults"] == [] and now["health"]["condition"] == "alive", now
    assert now["health"]["services"] == {SERVICE: "running"}, now
    assert "Cycle: running" in machine.succeed("takt status")
    assert re.search(r'lateness_seconds_bucket\{guest="plc",le="\+Inf"\} [1-9]', metrics())
    machine.wait_until_succeeds("takt logs plc | grep 'outputs are moving: steady'")

with subtest("A miss comes with its cycles, the host's counters and its cause"):
    machine.succeed(BUSY_THREAD)
    miss = next_incident("miss", "missed its deadline")
    assert miss["cause"]["culprit"]["name"] == "planted" and miss["cause"]["vcpu"] == 1, miss
    assert max(it["late_ns"] + it["run_ns"] for it in miss["cycles"]) > 3e9, miss
    assert miss["host"]["cpus"][1]["interrupts"]["LOC"] > 0, miss
    assert 'takt_cycle_overruns_total{guest="plc"} 1' in metrics()

with subtest("A stop on purpose is no hang, and the idle vCPU takes no interrupt for the watch"):
    pid = qemu_pid()
    in_guest("plc", f"systemctl stop {SERVICE}")
    eventually(lambda: health()["services"][SERVICE] == "stopped")
    # Beyond hangSeconds, which is 80 heartbeats.
    rows = in_guest(
        "plc", "for it in 22 0; do grep -E 'RES:|CAL:' /proc/interrupts; sleep $it; done"
    )
    calls = [int(row.split()[2]) for row in rows]
    assert sum(calls[2:]) - sum(calls[:2]) < 10, rows
    assert qemu_pid() == pid and health()["incidents"] == {"miss": 1}, health()
    in_guest("plc", f"systemctl start {SERVICE}")
    wait_for_cycle()

with subtest("A crash leaves the journal and a core dump"):
    in_guest("plc", f"echo last words | systemd-cat; systemctl kill --signal=ABRT {SERVICE}")
    crash = next_incident("crash", SERVICE)
    assert "last words" in "\n".join(crash["journal"]), crash
    assert "echo last words" in "\n".join(crash["console"]) and crash["cycles"], crash
    (dump,) = eventually(lambda: takt("incidents")["core_dumps"])
    assert takt("status", status=1)["guests"][0]["health"]["services"] == {SERVICE: "failed"}
    assert f'service="{SERVICE}",state="failed"}} 1' in metrics()
    in_guest("plc", f"systemctl start {SERVICE}")
    wait_for_cycle()

with subtest("A stalled cycle restarts the guest, cleanly"):
    pid = qemu_pid()
    in_guest("plc", f"systemctl kill --signal=STOP {SERVICE}")
    next_incident("hang", "the cycle stood still")
    wait_for_restart(pid)
    assert takt("status")["guests"][0]["unasked_ends"] == 0

with subtest("Garbage in the shared memory is a hang, and harms nothing"):
    forget_starts()
    pid = qemu_pid()
    # Later, so that the console is left before the guest goes.
    type_in("plc", f"sleep 5; systemctl kill --signal=USR1 {SERVICE}")
    next_incident("hang", "overwritten its health memory")
    wait_for_restart(pid)
    journal = read_journal("-b -u takt-supervise@plc")
    assert not re.search("(?i)panicked|failed with", journal), journal

with subtest("A frozen guest is ended, and past its restart limit stays down"):
    machine.succeed(f"kill -STOP {qemu_pid()}")
    next_incident("hang", "no sign of life")
    machine.wait_until_succeeds("journalctl -b -u microvm@plc | grep 'status=9/KILL'")
    pid = eventually(qemu_pid)
    machine.wait_for_unit("microvm@plc.service")
    machine.wait_until_succeeds(f"grep -w {pid} /run/takt/health-plc.json")
    machine.succeed(f"kill -KILL {pid}")
    next_incident("end", "SIGKILL")
    eventually(lambda: takt("status", status=1)["guests"][0]["given_up"])
    machine.wait_until_succeeds("journalctl -b -u microvm@plc | grep 'repeated too quickly'")

with subtest("The evidence outlasts a power cut"):
    listed = takt("incidents")
    machine.crash()
    machine.start()
    boot()
    assert takt("incidents") == listed and int(machine.succeed(f"stat -c %s {dump}")) > 1000
    assert "last words" in machine.succeed("takt logs plc")

with subtest("A watchdog that expires is a hang, and a stop asks first"):
    wait_for_cycle()
    assert "add --yes" in machine.fail("takt guest stop plc 2>&1")
    pid, asked = qemu_pid(), machine.fail("echo n | script -qec 'takt guest restart plc' /dev/null")
    assert "safe to stop? [y/N]" in asked and qemu_pid() == pid, asked
    wait_for_shell("plc")
    # Without the magic V, closing leaves it running.
    type_in("plc", "echo > /dev/watchdog")
    next_incident("hang", "watchdog expired")
    machine.succeed("takt guest stop plc --yes")
    assert qemu_pid() == 0
