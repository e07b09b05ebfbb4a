# The rest of the ways in which a trial can end badly; rollback.py has the first two.
reach_good()

DATA_IMAGE = "/var/lib/data-partition.img"
# The one folder of units that outlasts a reboot and is writable on NixOS.
UNITS = "/etc/systemd/system.control"


def fill(folder):
    # The file system gives some room back once it has written the first lot.
    for _ in range(2):
        machine.fail(f"cat /dev/zero >> {folder}/filler")
        machine.succeed("sync")


def gauge(name, **labels):
    samples = json.loads(machine.execute("takt metrics --json")[1])["metrics"][name]["samples"]
    (value,) = (it["value"] for it in samples if it["labels"] == labels)
    return value


def expect_seen_fallback(full_disk):
    expect_fallback("untuned", "rejected", "clock.source")
    assert "was rolled back" in machine.fail("takt status --wait 1s 2>&1")
    assert (gauge("takt_gate_rolled_back"), gauge("takt_gate_way_back")) == (1, 1)
    assert finding(f"disk.{full_disk}")["status"] == "fail"
    assert gauge("takt_disk_free_bytes", disk=full_disk) < 1 << 20


with subtest("With a full boot partition and an empty copy, it falls back to NixOS' own entry"):
    # As the newest generation but one, the good system is sure to be in the menu.
    for name in ("good", "untuned"):
        code, output = rebuild("boot", name)
        assert code == 0, output
    assert finding("gate.way-back")["status"] == "pass"
    machine.succeed("truncate --size 0 /boot/EFI/takt/*")
    fill("/boot")
    assert finding("gate.way-back")["status"] == "fail" and gauge("takt_gate_way_back") == 0
    machine.crash()
    machine.start()
    expect_seen_fallback("boot")
    selected = machine.succeed("cat /sys/firmware/efi/efivars/LoaderEntrySelected-*")
    assert "takt-last-good" not in selected.replace("\0", ""), selected

    machine.succeed("rm /boot/filler")
    assert rebuild("boot", "good")[0] == 0
    machine.succeed("for copy in /boot/EFI/takt/*; do test -s $copy; done")

with subtest("With a full data partition, the fallback is recorded and stops the next wave"):
    # These machines have no such partition, so an image stands in for it in the next two boots.
    mount = machine.succeed("PATH=/run/current-system/sw/bin:$PATH; command -v mount").strip()
    unit = (
        "[Unit]\nDefaultDependencies=no\nBefore=sysinit.target\n"
        "After=systemd-modules-load.service systemd-remount-fs.service\n"
        "[Service]\nType=oneshot\nRemainAfterExit=yes\n"
        f"ExecStart={mount} -o loop {DATA_IMAGE} /var/lib/takt\n"
    )
    # With a fifth for root alone, it still counts as full once the gate has freed its reserve.
    machine.succeed(
        f"modprobe loop; truncate --size 32M {DATA_IMAGE}; mkfs.ext4 -q -m 20 {DATA_IMAGE};"
        f"mount --mkdir -o loop {DATA_IMAGE} /run/data;"
        "cp -a --sparse=never /var/lib/takt/. /run/data"
    )
    fill("/run/data")
    machine.succeed(
        f"umount /run/data; mkdir -p {UNITS}/sysinit.target.wants; cd {UNITS};"
        f"printf %s {shlex.quote(unit)} > full-data.service;"
        "ln -s ../full-data.service sysinit.target.wants/"
    )
    reboot_into("untuned")
    expect_seen_fallback("data")
    record = json.loads(read(f"/var/lib/takt/trials/{history()[-1]['number']:06}.json"))
    assert record["fell_back_to"]["system"] == SYSTEMS["good"], record

    # The next step's reboot leaves the image behind.
    machine.succeed(f"cd {UNITS}; rm full-data.service sysinit.target.wants/full-data.service")
    machine.succeed("rm /var/lib/takt/filler")

with subtest("A failed audit falls back"):
    reboot_into("untuned")
    expect_fallback("untuned", "rejected", "clock.source: expected tsc, found acpi_pm")

with subtest("Once the disks have room again, their findings pass"):
    machine.succeed(f"rm {DATA_IMAGE}")
    for it in ("gate.way-back", "disk.boot", "disk.data"):
        assert finding(it)["status"] == "pass", finding(it)

with subtest("A guest that never answers falls back"):
    reboot_into("mute")
    expect_fallback("mute", "rejected", "guest plc never answered")

with subtest("A kernel panic falls back"):
    reboot_into("panicking")
    expect_fallback("panicking", "interrupted", "never reached the gate")

with subtest("Emergency mode falls back"):
    reboot_into("emergency")
    expect_fallback("emergency", "interrupted", "never reached the gate")

with subtest("A hang falls back, through the watchdog"):
    begin_endless_trial()
    machine.wait_until_succeeds("ls -l /proc/1/fd | grep /dev/watchdog")
    machine.succeed("(sleep 1; sysctl kernel.panic=0; echo c > /proc/sysrq-trigger) >&2 &")
    expect_fallback("endless", "interrupted", "without a verdict")
