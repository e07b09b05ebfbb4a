# A polling cycle never leaves its guest, and a plant's day preempts no vCPU.
# Plays on: variants/polling
# Needs: slaves
line = Line(3)
line.plug_into(machine.state_dir)
boot()

# QEMU answers pings there itself.
NIC = "nic=10.0.2.2"


def wait_for_exits(status):
    eventually(lambda: finding("guest.plc.exits")["status"] == status)


def packets_received():
    return int(read("/sys/class/net/eth0/statistics/rx_packets"))


def guest_counter(file, name):
    return int(in_guest("plc", f"grep -w {name} {file}")[0].split()[1])


def play_a_day():
    machine.succeed(
        "rm -f /tmp/day.*; takt bench --force --duration 1h --load day --out /tmp/day.json"
        " >/dev/null 2>/tmp/day.log & echo $! >/tmp/day.pid"
    )
    machine.wait_until_succeeds("grep 'played once\\|Stored\\|^takt:' /tmp/day.log")
    machine.execute("kill -INT $(cat /tmp/day.pid)")
    machine.wait_until_succeeds("! test -e /proc/$(cat /tmp/day.pid)")
    assert "played once" in read("/tmp/day.log"), machine.execute("takt report /tmp/day.json")
    print(machine.execute("takt report /tmp/day.json | sed -n '/Event of/,$p'")[1])
    return takt("report /tmp/day.json", status=1)


with subtest("The example blinks from a vCPU with no tick, and the audit finds no exit"):
    eventually(lambda: {0, 1} <= set(line.slaves[1].outputs))
    assert finding("guest.plc.tickless-vcpus")["status"] == "pass"
    wait_for_exits("pass")

with subtest("A second thread there brings the tick back, and the audit fails"):
    wait_for_shell("plc")
    in_guest("plc", "(taskset 2 yes >/dev/null &)")
    wait_for_exits("fail")
    in_guest("plc", "kill $(pidof yes)")
    wait_for_exits("pass")

with subtest("The benchmark polls the bus too, with a load on the disk and on the port"):
    in_guest("plc", "systemctl stop takt-ethercat takt-blink")
    wait_for_exits("not_applicable")
    before = packets_received()
    machine.succeed(
        f"takt tour record /tmp/bus takt --bus --duration 20s --load disk,{NIC} --force"
    )
    assert packets_received() - before > 100
    (system,) = takt("tour report /tmp/bus", status=1)["systems"]
    print(system["rates"])
    assert system["rates"]["polling_exits_per_s"] < 1, system
    report = takt("report /tmp/bus/takt/round-01.json", status=1)
    assert report["method"]["priority"] == 0 and report["lost"] == 0, report
    assert report["bus"]["fewest_slaves"] == 3 and report["samples"] > 256, report

with subtest("A load that would reach no other computer is refused"):
    for peer, reason in (
        ("10.0.2.15", "no other computer"),
        ("0.0.0.0", "no other computer"),
        ("10.0.2.99", "answers no ping"),
    ):
        assert reason in machine.fail(f"takt bench --force --duration 5s --load nic={peer} 2>&1")

with subtest("A run ends if its port's peer falls silent"):
    machine.succeed(
        "(until pgrep -f 'ping -nq[f]'; do sleep 1; done; ip route add blackhole 10.0.2.2) >&2 &"
    )
    ending = takt(f"bench --force --duration 10m --load {NIC}", status=1)["interruption"]
    assert "the load" in ending, ending
    machine.succeed("ip route del blackhole 10.0.2.2")

with subtest("Acceptance waits for the bus as the guest does"):
    assert "polls the bus" in machine.fail(
        "takt bench --preset accept --tool ethercat --priority 99 --duration 5s --force 2>&1"
    )

with subtest("The load in the guest works there, and ends with the run"):
    before = guest_counter("/proc/stat", "processes")
    report = takt("bench --force --duration 10s --load guest", status=1)
    assert report["interruption"] is None and report["loads"] == ["guest"], report
    after = guest_counter("/proc/stat", "processes")
    machine.succeed("sleep 10")
    assert after - before > 2 * (guest_counter("/proc/stat", "processes") - after)

with subtest("No event of a day preempts a vCPU, and none leaves anything behind"):
    machine.succeed("systemctl start sshd firewall")
    report = play_a_day()
    assert all(it["applies"] and it["cost"]["preemptions"] == 0 for it in report["day"]), report
    assert [it["involuntary_switches"] for it in report["vcpus"]] == [0, 0], report
    costs = {it["name"]: it["cost"] for it in report["day"]}
    assert costs["module"]["interrupts"] > 0 and costs["module"]["taken_ns"] > 0, costs
    # Each patch of the kernel would be three.
    assert costs["firewall"]["interrupts"] < 3 and costs["other-guest"]["interrupts"] < 3, costs
    machine.fail("ls -d /var/tmp/takt-load-* || ls -d /sys/module/nlmon || losetup | grep stick")
