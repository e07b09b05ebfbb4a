# From the stick to a changed tuning, a rollback and a spare PC, with no network. It needs the built
# ISO, so it is a NixOS test only: checks/vm/iso.nix gives start_machine, ISO, and QEMU's command as
# PLANT.
import os


def blank_disk(name, size_gib):
    with open(name, "wb") as image:
        image.truncate(size_gib << 30)
    return os.path.abspath(name)


def plant_with(disk):
    return (
        f"{PLANT} -drive id=disk,if=none,format=raw,file={disk}"
        " -device virtio-blk-pci,drive=disk,bootindex=2"
    )


DISK = blank_disk("plant-disk.img", 32)
SPARE_DISK = blank_disk("spare-disk.img", 32)
STICK = (
    f" -device qemu-xhci -drive id=stick,if=none,format=raw,readonly=on,file={ISO}"
    " -device usb-storage,drive=stick,bootindex=1"
)
BACKUP_DRIVE = (
    f" -drive id=backup,if=none,format=raw,file={blank_disk('backup-drive.img', 1)}"
    " -device virtio-blk-pci,drive=backup"
)
# The installed flake has no output for this host, so a small one adds it.
FLAKE = """{
  inputs.takt.url = "path:/etc/nixos";
  outputs = { takt, ... }: {
    nixosConfigurations.testbench =
      (import "${takt}/checks/vm/commissioned.nix" takt).extendModules {
        modules = [ ./change.nix ];
      };
  };
}"""


def rebuild(action, change):
    module = "{ lib, ... }: { " + change + " }"
    machine.succeed(
        "mkdir -p /root/plant",
        f"echo {shlex.quote(FLAKE)} > /root/plant/flake.nix",
        f"echo {shlex.quote(module)} > /root/plant/change.nix",
        f"nixos-rebuild {action} --flake /root/plant#testbench --option substitute false >&2",
        timeout=3600,
    )


def wait_until_kept():
    boot()
    machine.wait_for_unit("takt-gate.service")
    assert [it["verdict"] for it in takt("history")["trials"]] == ["kept"]
    assert machine.succeed("findmnt -no LABEL /var/lib/takt").strip() == "takt-data"


machine = start_machine(plant_with(DISK) + STICK, "stick")

with subtest("The safe entry says what to run, and has taken nothing"):
    machine.wait_until_tty_matches("1", "takt install")
    assert read("/sys/devices/system/cpu/isolated") == ""
    machine.wait_until_succeeds("test -e /sys/bus/pci/drivers/e1000e/0000:01:00.0")
    machine.fail("pgrep qemu-system")
    machine.fail("systemctl cat sshd.service")
    assert os.stat(DISK).st_blocks == 0

with subtest("It refuses the stick, and installs on the disk"):
    assert "boot medium" in machine.fail("takt install sda --yes 2>&1")
    machine.succeed("echo vda | takt install vda >&2")
    machine.shutdown()

machine = start_machine(plant_with(DISK), "installed")

with subtest("The installed system boots, and its Cobalt guest passes the trial"):
    wait_until_kept()
    (kept,) = takt("history")["trials"]
    report = takt(f"report {kept['runs'][0]}", status=1)
    assert report["tool"] == "latency" and report["samples"] > 0, report
    machine.wait_until_succeeds("takt console plc --log | grep 'outputs are moving'")
    machine.succeed("echo 42 > /var/lib/takt/guests/plc/recipe")

with subtest("After garbage collection it takes a changed tuning, and stages a changed gate"):
    guest = qemu_pid()
    machine.succeed("nix-collect-garbage --delete-old >&2")
    rebuild(
        "switch",
        "takt.tuning.haltPollNs = lib.mkForce 100;"
        " takt.gate = { tries = 2; watchdogSeconds = null; };",
    )
    assert read("/sys/module/kvm/parameters/halt_poll_ns") == "100"
    assert takt("status")["staged"] is not None and qemu_pid() == guest

with subtest("A bad tuning is rejected, and the machine goes back by itself"):
    machine.succeed("systemctl stop microvm@plc")
    rebuild(
        "boot",
        "takt.tuning.forceTsc = false;"
        ' boot.kernelParams = lib.mkOrder 2000 [ "clocksource=acpi_pm" ];',
    )
    machine.shutdown()
    machine.start()
    machine.wait_for_shutdown()
    machine.start()
    machine.wait_for_unit("takt-gate.service")
    rejected = takt("history")["trials"][-1]
    assert rejected["verdict"] == "rejected" and "acpi_pm" in rejected["reasons"][0], rejected
    assert machine.succeed("readlink /run/booted-system").strip() == kept["generation"]["system"]
    machine.shutdown()

with subtest("A reinstall keeps the data, and is on trial again"):
    machine = start_machine(plant_with(DISK) + STICK, "stick_again")
    machine.wait_for_unit("multi-user.target")
    machine.succeed("takt install vda --yes >&2")
    machine.shutdown()
    machine = start_machine(plant_with(DISK) + BACKUP_DRIVE, "reinstalled")
    wait_until_kept()
    assert read("/var/lib/takt/guests/plc/recipe") == "42"
    machine.succeed("ls /var/lib/takt/trials-of-installation-1/*.json; test ! -e /root/plant")

with subtest("A spare PC is installed from a backup, and passes a trial with the old data"):
    fingerprints = "cat /etc/ssh/ssh_host_*.pub; stat -c %U:%a /var/lib/takt/guests/plc"
    identity = machine.succeed(fingerprints)
    (old_trial,) = takt("history")["trials"]
    machine.succeed(
        "echo edited > /etc/nixos/note",
        "mkfs.vfat -I /dev/vdb; mount -m /dev/vdb /mnt",
        "takt backup /mnt/press --yes --host-keys >&2",
    )
    machine.crash()
    machine = start_machine(plant_with(SPARE_DISK) + STICK + BACKUP_DRIVE, "spare_stick")
    machine.wait_for_unit("multi-user.target")
    machine.succeed("mount -m /dev/vdb /mnt; takt install vda --yes --restore /mnt/press >&2")
    machine.shutdown()
    machine = start_machine(plant_with(SPARE_DISK), "spare")
    wait_until_kept()
    assert takt("history")["trials"][0]["runs"] != old_trial["runs"]
    assert read("/var/lib/takt/guests/plc/recipe") == "42"
    assert read("/etc/nixos-from-backup/note") == "edited"
    assert machine.succeed(fingerprints) == identity
    machine.succeed(f"test -s {old_trial['runs'][0]}")
    machine.wait_until_succeeds("takt console plc --log | grep 'outputs are moving'")
