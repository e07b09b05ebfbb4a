# What NixOS does in a guest and with its network, on the flavor that no other scenario boots.
# Plays on: variants/nixos-guest
# NixOS only: the rig has no networkd, and no systemd in its guests.
boot()
wait_for_shell("plc")

with subtest("A bridge that is only declared carries the guest's DHCP, and none of the host's"):
    in_guest("plc", "until ip -4 address | grep -q ' 10.0.2.'; do sleep 5; done")
    assert machine.succeed("ip -oneline address show br0") == ""

with subtest("A card that is no fieldbus is an ordinary port"):
    in_guest("plc", "grep -vx 0 /sys/bus/pci/drivers/e1000e/0*/net/*/statistics/tx_packets")

with subtest("The guest has no timer but the one that cleans /tmp"):
    timers = in_guest("plc", "systemctl list-timers --all --no-legend | grep -o '[^ ]*[.]timer'")
    assert timers == ["systemd-tmpfiles-clean.timer"], timers

with subtest("A guest that is held writes nothing to its console"):
    in_guest("plc", "systemctl list-jobs --no-legend | grep -q 'testbench-control.*waiting'")
    machine.succeed("sleep 5")
    size = "stat -c %s /var/log/takt/plc/console.log"
    assert machine.succeed(size) == machine.succeed(f"sleep 20; {size}")

with subtest("Mercury's latency measures it, and the audit passes"):
    report = takt("bench --duration 5s", status=1)
    assert (report["tool"], report["interruption"]) == ("latency", None), report
    assert report["samples"] > 0, report
    takt("audit")
