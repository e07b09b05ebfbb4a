# inspect, suggest, snapshot, irqs and qualify on a real kernel.
# Plays on: testbench
boot()
# A NixOS guest answers before it has its card up.
wait_for_interrupts("plc")

TRACING = "/sys/kernel/tracing"
QUALIFY = "qualify --max-latency-us 1000000 --min-duration 0s"


def tracing_state():
    files = "tracing_thresh hwlat_detector/* osnoise/cpus osnoise/*_us"
    return machine.succeed(f"cd {TRACING}; grep . {files}; ls instances")


def start_qualify():
    machine.succeed(f"takt {QUALIFY} --json >/run/qualify.json 2>/dev/null & echo $! >/run/qualify")
    machine.wait_until_succeeds("pgrep -x hwlatd/1", timeout=60)


with subtest("inspect and suggest find the machine that is declared"):
    inspection = takt("inspect")
    assert (inspection["cores"], inspection["isolated"]) == ([[0], [1]], [1]), inspection
    (card,) = (it for it in inspection["pci"] if it["address"] == "0000:01:00.0")
    assert "82574L" in card["name"] and card["iommu_group"] is not None, card
    states = {it["id"]: it["state"] for it in inspection["firmware"]}
    assert (states["smt"], states["iommu"], states["virtualisation"]) == ("off", "on", "on"), states
    suggestion = takt("suggest --card 01:00.0")
    assert (suggestion["realtime"], suggestion["housekeeping"]) == ([1], [0]), suggestion
    assert (suggestion["vendor"], suggestion["machine_memory_mib"]) == ("amd", 4096), suggestion

with subtest("A snapshot gives the same answers, and holds no identity"):
    assert takt("snapshot --out /run/snapshot.gz")["warnings"] == []
    assert takt("inspect --root /run/snapshot.gz") == inspection
    assert takt("suggest --card 01:00.0 --root /run/snapshot.gz") == suggestion
    live, saved = takt("audit"), takt("audit --root /run/snapshot.gz")
    assert live == saved, [it for it in saved["findings"] if it not in live["findings"]]
    machine.succeed("gunzip /run/snapshot.gz")
    guest_boot = takt("guest status plc")["boot_id"]
    identities = "/sys/class/net/eth*/address /etc/machine-id /proc/sys/kernel/random/boot_id"
    machine.succeed(f"(cat {identities}; echo {guest_boot}) | grep . >/run/identities")
    machine.succeed("grep -q 'CPU 0/KVM' /run/snapshot && ! grep -Ff /run/identities /run/snapshot")
    machine.succeed("rm /run/snapshot /run/identities")

with subtest("irqs shows rates, the card's interrupts and the vCPU"):
    views = takt("irqs")
    (timer,) = (it for it in views["irqs"] if it["irq"] == "LOC")
    assert 0 < timer["rates_per_s"][0] * views["interval_s"] < timer["counts"][0], timer
    (clock,) = (it for it in views["irqs"] if it["name"] == "rtc0")
    assert clock["allowed"] == clock["effective"] == [0], clock
    assert any(it["name"].startswith("vfio-") for it in views["irqs"]), views["irqs"]
    (vcpu,) = (it for it in views["threads"][0]["threads"] if not it["kernel"])
    assert (vcpu["tid"], vcpu["policy"], vcpu["priority"]) == (vcpu_tid(), "FIFO", 1), vcpu

with subtest("qualify refuses to run beside a guest"):
    status, output = machine.execute("takt qualify --duration 4s 2>&1")
    assert status == 2 and f"a guest is running (process {qemu_pid()})" in output, output

with subtest("With the guest stopped both tracers measure, and an emulated PC cannot pass"):
    machine.succeed("systemctl stop microvm@plc")
    before = tracing_state()
    outcome = takt(f"{QUALIFY} --duration 6s", status=1)
    (noise,) = outcome["cpus"]
    assert noise["cpu"] == 1 and noise["smis"] is None, noise
    assert noise["hwlat_sampled_s"] > 0 and noise["osnoise_sampled_s"] > 0, noise
    assert noise["hwlat_max_us"] > 0 and noise["osnoise_max_us"] > 0, noise
    assert outcome["anomaly"] is None and "EMULATED" in str(outcome["reasons"]), outcome
    assert tracing_state() == before

with subtest("A run that is stopped keeps its figures; a second one is refused"):
    start_qualify()
    assert "another takt is tracing" in machine.fail("takt qualify 2>&1")
    machine.succeed("kill $(cat /run/qualify)")
    machine.wait_until_succeeds("grep -q 'stopped by a signal' /run/qualify.json", timeout=60)
    assert tracing_state() == before

with subtest("A run that is killed leaves no tracer running, and nothing set"):
    start_qualify()
    machine.succeed("kill -KILL $(cat /run/qualify)")
    machine.wait_until_succeeds(f"test ! -e {TRACING}/instances/takt-qualify", timeout=60)
    machine.fail("pgrep hwlatd")
    assert tracing_state() == before

with subtest("A guest that starts ends a run"):
    start_qualify()
    machine.succeed("systemctl start microvm@plc")
    machine.wait_until_succeeds("grep -q 'a guest is running' /run/qualify.json", timeout=60)
    machine.succeed("rm /run/qualify /run/qualify.json")
    wait_for_guest()
