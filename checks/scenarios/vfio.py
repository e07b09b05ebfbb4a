# The guest gets its card and the card's interrupts, and never a device that is not meant.
# Plays on: testbench
boot()

with subtest("The guest takes interrupts from the card"):
    assert driver_of("0000:01:00.0") == "vfio-pci" and card_of("plc")["driver"] == "e1000e"
    wait_for_interrupts("plc")

with subtest("On the host they arrive on the housekeeping CPU only, and the audit shows how"):
    assert host_counts_of_card_interrupts(0) > 0 and host_counts_of_card_interrupts(1) == 0
    shown = finding("guest.plc.interrupts.0000:01:00.0")
    assert shown["status"] == "pass" and "MSI-X IRQ" in shown["found"], shown
    assert "on CPU 0 at FIFO 60" in shown["found"], shown

with subtest("An audit gives a new interrupt the time to be placed"):
    # The priority with which the kernel makes its thread. Thrice, as a pass may come between.
    for _ in range(3):
        machine.succeed("pgrep 'irq/.*-vfio' | xargs -n1 chrt --fifo -p 50; takt audit")

with subtest("The guest has the fieldbus port up, and has sent nothing on it"):
    wait_for_shell("plc")
    port = "/sys/bus/pci/drivers/e1000e/0*/net/*"
    assert in_guest("plc", f"cat {port}/carrier {port}/statistics/tx_packets") == ["1", "0"]

with subtest("An interrupt that a driver spreads later is moved back unasked"):
    machine.succeed("echo 0-1 > /proc/irq/8/smp_affinity_list")
    machine.wait_until_succeeds("grep -x 0 /proc/irq/8/smp_affinity_list", timeout=120)

with subtest("A missing card, and another card at the address, are refused"):
    machine.succeed("systemctl stop microvm@plc")
    assert "found no device; this machine has no such card" in refusal_of(
        "0000:09:00.0", "5112:2200"
    )
    message = refusal_of("0000:00:1f.3", "8086:10d3")
    assert "found 8086:2930" in message and "that id at 0000:01:00.0" in message, message


with subtest("The host's boot disk, its management port and its bridges are refused"):
    assert "its disk vda is mounted" in refusal_of(address_under("/sys/class/block/vda"))
    assert "eth0 has an address" in refusal_of(address_under("/sys/class/net/eth0"))
    assert "is a bridge" in refusal_of("0000:00:10.0")

with subtest("With the right declaration it starts again"):
    machine.succeed("takt guest restart plc")
    wait_for_guest()
