# node_exporter serves takt's metrics, a drift shows in them, and taking them disturbs no guest.
# Plays on: testbench
boot()
# A NixOS guest answers before it has its card up.
wait_for_interrupts("plc")

# What takt.metrics.exporter.enable gives; checks/eval/cases/monitoring.nix holds the two together.
EXPORTER_FLAGS = [
    "--collector.disable-defaults",
    "--collector.textfile.directory=/run/takt/metrics",
    "--collector.cpu",
    "--collector.diskstats",
    "--collector.filesystem",
    "--collector.loadavg",
    "--collector.meminfo",
    "--collector.textfile",
    "--collector.time",
    "--collector.uname",
]
SCRAPE = "curl --silent --fail http://127.0.0.1:9100/metrics"
TRACE = "/sys/kernel/tracing/instances/metrics"
VCPU = '{cpu="1",guest="plc",vcpu="0"}'


def scrape():
    lines = [it for it in machine.succeed(SCRAPE).splitlines() if not it.startswith("#")]
    series = {name: float(value) for name, value in (it.rsplit(" ", 1) for it in lines)}
    assert series["node_textfile_scrape_error"] == 0, series
    return series


def fresh_metrics():
    machine.succeed("systemctl start takt-metrics.service")
    return scrape()


def starting(prefix, series):
    return {name: value for name, value in series.items() if name.startswith(prefix)}


def ipis_during(command):
    """What CPU 0 sent to CPU 1. Not what the card sends the guest, nor RCU's prod, which any
    program brings about while emulation keeps the vCPU in the host's kernel for milliseconds."""
    machine.succeed(f": > {TRACE}/trace && {command}")
    lines = machine.succeed(f"cat {TRACE}/trace").splitlines()
    sent = [it for it in lines if " ipi_send_" in it and "[000]" in it]
    return [it for it in sent if not re.match(r"\s*(irq/\d+-vfio|rcu_preempt-)", it)]


with subtest("The timer writes metrics, and node_exporter serves them as nobody"):
    program = machine.succeed("command -v prometheus-node-exporter || command -v node_exporter")
    machine.succeed(
        f"systemd-run --unit exporter --uid nobody {program.strip()} "
        f"--web.listen-address 127.0.0.1:9100 {shlex.join(EXPORTER_FLAGS)}"
    )
    machine.succeed("systemctl restart takt-metrics.timer")
    machine.wait_until_succeeds(f"{SCRAPE} | grep '^takt_audit_passed 1'", timeout=240)
    machine.succeed("systemctl stop takt-metrics.timer")
    series = scrape()
    assert series['takt_guest_up{guest="plc"}'] == 1 and series["takt_emulated"] == 1, series
    assert series['takt_gate_state{state="off"}'] == 1, series
    assert set(starting("takt_collector_success", series).values()) == {1}, series
    assert series['takt_isolated_cpu_interrupts_total{cpu="1",kind="timer",source="LOC"}'] > 0
    assert any('kind="card"' in name for name in series), series

with subtest("Passes and scrapes call no isolated CPU; asking the guest does"):
    machine.succeed(
        f"mkdir {TRACE} && cd {TRACE}/events/ipi && echo 'cpu == 1' > ipi_send_cpu/filter && "
        "echo 1 > ipi_send_cpu/enable && echo 1 > ipi_send_cpumask/enable"
    )
    one_pass = f"systemctl start takt-metrics.service && {SCRAPE} > /dev/null"
    passes = f"{one_pass} && {one_pass}"
    # The kernel sends one of its own now and then. A pass that does would do so every time.
    assert not (first := ipis_during(passes)) or not ipis_during(passes), first
    assert ipis_during("takt metrics --ask-guests > /dev/null")
    machine.succeed(f"rmdir {TRACE}")

with subtest("They do not ask the guest, unless told to"):
    asked, unasked = (takt(f"metrics {it}")["metrics"] for it in ("--ask-guests", ""))
    passes = [it["takt_audit_findings"]["samples"][0]["value"] for it in (asked, unasked)]
    assert passes[0] == sum(it["status"] == "pass" for it in takt("audit")["findings"])
    assert passes[1] < passes[0] and "takt_audit_finding_left_out" not in asked, passes

with subtest("A drift shows, without failing the unit, and goes when it is mended"):
    machine.succeed("echo 1 > /proc/sys/kernel/timer_migration")
    series = fresh_metrics()
    assert series["takt_audit_passed"] == 0
    assert starting("takt_audit_finding_unmet", series) == {
        'takt_audit_finding_unmet{id="sysctl.kernel.timer_migration",status="fail"}': 1
    }
    takt("apply")
    series = fresh_metrics()
    assert series["takt_audit_passed"] == 1 and not starting("takt_audit_finding_unmet", series)

with subtest("A thread that preempts the vCPU shows"):
    machine.succeed("chrt -f 50 taskset 2 true")
    later = fresh_metrics()
    for name in ("involuntary_switches", "run_queue_wait_seconds"):
        counter = f"takt_vcpu_{name}_total{VCPU}"
        assert later[counter] > series[counter], counter

with subtest("A pass that cannot read the plan replaces the good figures"):
    machine.succeed("cd /run/takt; mv plan.json away.json")
    series = fresh_metrics()
    machine.succeed("cd /run/takt; mv away.json plan.json")
    assert series['takt_collector_success{collector="plan"}'] == 0
    assert series["takt_audit_passed"] == 0 and not starting("takt_guest_up", series)
    assert "no plan is active" in read_journal("-u takt-metrics")

with subtest("The limit on stored runs is in force"):
    machine.succeed("systemctl start takt-prune.service; test -s /var/lib/takt/pruning.json")

with subtest("A bundle of the live machine is whole, and has nothing of the console or the logs"):
    type_in("plc", "echo hunter2")
    machine.succeed("echo 'nobody cared hunter2' > /dev/kmsg; echo hunter2 | systemd-cat -t takt")
    takt("bundle --out /run/bundle.tar.gz")
    machine.succeed("cd /run; tar xzf bundle.tar.gz; ! grep -r hunter2 takt-bundle")
    machine.succeed("grep 'Id=microvm@plc.service' /run/takt-bundle/units.txt")
    machine.succeed("grep 'nobody cared.*last' /run/takt-bundle/kernel-signs.txt")
    findings = takt("audit --root /run/takt-bundle/snapshot.json", status=1)["findings"]
    unmet = [it["id"] for it in findings if it["status"] in ("fail", "unknown")]
    assert unmet == ["guest.plc.agent"], findings
    machine.succeed("rm -r /run/bundle.tar.gz /run/takt-bundle")

with subtest("After an update, the status passes only for the system that was expected"):
    takt("status --wait 1m --expect /run/booted-system")
    takt("status --wait 1m --expect /nix/store/another", status=1)

machine.succeed("systemctl stop exporter")
