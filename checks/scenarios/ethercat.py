# A guest drives simulated slaves through its card, and a system is kept only if that bus is on
# time. It runs after generations.py and slaves.py, on the systems of buses.nix.
import itertools

line = Line(3)
lamp = line.slaves[1]
BENCH = "bench --tool ethercat --force --duration 4s --period-us 20000"
RETAINED = "/var/lib/takt/guests/plc/shares/retained/blinks"


def set_cable(state):
    machine.send_monitor_command(f"set_link fieldbus {state}")


def expect_only_broadcast_reads(frames):
    assert frames, "nothing was captured"
    for frame in frames:
        assert frame[12:14] == ETHER_TYPE, frame.hex()
        assert [COMMANDS[it[0]] for it in datagrams(bytearray(frame))] == [("all", True, False)]


def bus_report_of(trial):
    _, run = trial["runs"]
    return json.loads(machine.execute(f"takt report --json --min-duration 0s {run}")[1])


def wait_for_blinking():
    lamp.outputs.clear()
    eventually(lambda: len(list(itertools.groupby(lamp.outputs))) > 6)


def saved_blinks():
    return int(read(RETAINED).split()[-1])


def reasons_of(report):
    return "; ".join(report["reasons"])


line.plug_into(machine.state_dir)

with subtest("The trial times the bus, and sends nothing but its broadcast reads"):
    wait_for_gate()
    trial = status()["last_trial"]
    assert trial["verdict"] == "kept", trial
    report = bus_report_of(trial)
    assert (report["tool"], report["samples"], report["lost"]) == ("ethercat", 4, 0), report
    assert report["bus"]["fewest_slaves"] == report["bus"]["most_slaves"] == 3, report
    expect_only_broadcast_reads(line.capture[:4])

with subtest("After the release the example blinks one output, and reports its cycle"):
    wait_for_blinking()
    assert set(lamp.outputs) == {0, 1} and not any(line.slaves[2].outputs), lamp.outputs
    machine.wait_until_succeeds("takt metrics | grep '^takt_cycles_total.* [1-9]'")
    assert all(frame[12:14] == ETHER_TYPE for frame in line.capture)

with subtest("The card's interrupts have an isolated CPU, and the audit says how they travel"):
    assert read("/sys/devices/system/cpu/isolated") == "1-2"
    assert "on CPU 2 at FIFO 60" in finding("guest.plc.interrupts.0000:01:00.0")["found"]
    assert host_counts_of_card_interrupts(2) > 0 and host_counts_of_card_interrupts(1) == 0
    assert finding("guest.plc.delivery.0000:01:00.0")["found"].startswith("not posted")
    assert "I/O ports" in finding("guest.plc.io-ports.0000:01:00.0")["found"]
    assert takt("inspect")["posts_interrupts"] is False

with subtest("A port that a master holds is refused, even by force"):
    assert "holds fieldbus0" in machine.fail(f"takt {BENCH} 2>&1")

with subtest("When a slave drops out, the example turns its output off and ends"):
    line.reach = 2
    machine.wait_until_succeeds("takt incidents | grep takt-blink")
    machine.wait_until_succeeds("takt logs plc | grep 'a slave has dropped out'")
    assert lamp.outputs[-3:] == [0, 0, 0], lamp.outputs
    wait_for_shell("plc")
    in_guest("plc", "systemctl stop takt-ethercat; true")
    assert finding("guest.plc.bus-port")["status"] == "pass"

with subtest("The benchmark names the missing slave"):
    report = takt(BENCH, status=1)
    assert report["verdict"] == "fail" and "only 2 of 3 slaves" in reasons_of(report), report
    line.reach = 3

with subtest("Dropped frames are counted exactly"):
    line.capture.clear()
    line.loses = lambda: len(line.capture) % 10 == 0
    report, sent = takt(BENCH, status=1), len(line.capture)
    line.loses = lambda: False
    assert report["lost"] == sent // 10 > 0 and report["samples"] == sent - sent // 10, report
    assert sent + report["overruns"] == 200 and "got no answer" in reasons_of(report), report
    expect_only_broadcast_reads(line.capture)

with subtest("A cable that is pulled during a run is named, and so is a bus without one"):
    line.capture.clear()
    machine.succeed(f"takt {BENCH.replace('4s', '20s')} --json >/tmp/pulled.json 2>/dev/null &")
    eventually(lambda: len(line.capture) > 10)
    set_cable("off")
    report = json.loads(machine.wait_until_succeeds("grep . /tmp/pulled.json"))
    assert report["verdict"] == "fail" and "link went down 1 time" in reasons_of(report), report
    report = takt(BENCH, status=1)
    assert report["verdict"] == "unplugged" and "has no link" in reasons_of(report), report
    set_cable("on")

with subtest("Acceptance measures the bus first, and rests on that run"):
    rehearsal = "bench --preset accept --duration 4s --force"
    report = takt(rehearsal, status=1)
    assert report["tool"] == "cyclictest" and "guest.plc.bus-run" in reasons_of(report), report
    line.loses = lambda: True
    report = takt(rehearsal, status=1)
    assert report["verdict"] == "unplugged" and "no slave answers" in reasons_of(report), report
    line.loses = lambda: False

with subtest("The count of blinks outlasts a power cut"):
    machine.succeed("takt guest restart plc")
    wait_for_blinking()
    before = saved_blinks()
    machine.crash()
    machine.start()
    wait_for_gate()
    wait_for_blinking()
    said = machine.wait_until_succeeds("takt logs plc | grep 'starting after' | tail -n 1")
    assert int(re.findall(r"after (\d+) blinks", said)[0]) >= before > 0, (said, before)

with subtest("A generation whose bus is late rolls back, and has written to no slave"):
    rebuild("boot", "late")
    assert takt("diff")["update"]["holds_plant_s"] == 2 * 12
    reboot_into("late")
    line.capture.clear()
    machine.wait_for_shutdown()
    expect_only_broadcast_reads(line.capture)
    expect_fallback("late", "rejected", "plc's bus did not pass")
    assert bus_report_of(status()["last_trial"])["bus"]["late"] > 0

with subtest("So does one that is tried without its bus, for that reason"):
    reboot_into("next")
    line.loses = lambda: True
    expect_fallback("next", "rejected", "the bus is unplugged")
