# A dead PC is replaced from its backup, by one whose card is in another slot.
# Needs: installer
# Rig only: it exchanges the rig's disks. The new PC runs from a fresh copy of the rig's own system,
# with the data partition and the restored files of the disk that was installed.
import subprocess

STICK, NEW_DISK = "/dev/vdc", "vdd"
SYSTEM_DISKS = ["root.img", "esp.img", "efi-variables"]
VOLUME = "/var/lib/takt/guests/plc/data.img"
# Stops for good once it has done its work.
STALLING_TAR = f"""#!/bin/sh
/usr/bin/tar "$@"
case $* in *"--file - "*var/lib/takt/guests/plc*etc/nixos* | *--extract*host.tar)
  touch {WORK}/stalled; sleep 900 ;;
esac
"""


def on_bench(*command):
    subprocess.run(command, cwd=machine.state_dir, check=True)


def add_disk(name, size):
    on_bench("truncate", "--size", size, name)
    machine.boot_arguments += ["-drive", f"id={name},if=none,format=raw,file={name}"]
    machine.boot_arguments += ["-device", f"virtio-blk-pci,drive={name}"]


def start_until_stalled(command):
    write(f"{WORK}/stalling/tar", STALLING_TAR, 755)
    machine.succeed(f"sync; systemd-run -E PATH={WORK}/stalling:$PATH {command}")
    machine.wait_until_succeeds(f"rm {WORK}/stalled", timeout=180)


def mount_shares():
    wait_for_shell("plc")
    in_guest("plc", "for it in notes recipes; do mkdir /$it; mount -t 9p $it /$it; done")


def keep(word):
    """As a program should: it asks for each write to reach the disk, and the folder's too."""
    places = "/dev/vdb /notes/file /recipes/file"
    write_all = f"for it in {places}; do echo {word} | dd of=$it conv=fsync; done"
    in_guest("plc", f"{write_all}; sync /notes /recipes")


def expect_kept(word):
    assert in_guest("plc", "head -qn 1 /dev/vdb /notes/file /recipes/file") == [word] * 3


def expect_refusal(folder, reason):
    status, said = machine.execute(f"{INSTALL} {NEW_DISK} --yes --restore {folder} 2>&1")
    assert status == 2 and reason in said and "nothing was written" in said, said
    assert read(f"/sys/block/{NEW_DISK}/stat").split()[6] == "0"


on_bench("mkdir", "fresh")
on_bench("cp", *SYSTEM_DISKS, "fresh")
add_disk("stick", "256M")

with subtest("No backup is made during a trial, or without consent while control runs"):
    machine.succeed(f"mkfs.vfat -I {STICK}; mount {STICK} /mnt")
    machine.succeed("mkdir -p /etc/nixos; echo edited > /etc/nixos/flake.nix")
    machine.wait_until_succeeds("grep on_trial /run/takt/gate.json")
    assert "on trial" in machine.fail("takt backup /mnt/first --yes 2>&1")
    wait_for_gate()
    wait_for_outputs(1)
    mount_shares()
    keep("first")
    pid = qemu_pid()
    assert "with plc shut down" in machine.fail("takt backup /mnt/first 2>&1")
    machine.succeed("mount -m -t tmpfs -o size=4k tmpfs /small")
    assert "use a larger" in machine.fail("takt backup /small/first --yes 2>&1")
    assert qemu_pid() == pid

with subtest("A backup shuts the guest down for its own files only, and control resumes"):
    guest, host = takt("backup /mnt/first --yes --host-keys")["archives"]
    assert guest["stopped_s"] is not None and host["stopped_s"] is None
    wait_for_outputs(2)
    assert takt("status")["guests"][0]["unasked_ends"] == 0

with subtest("A power cut in the next loses neither that backup nor what the guest has synced"):
    start_until_stalled("takt backup /mnt/second --yes")
    mount_shares()
    keep("second")
    machine.crash()
    machine.succeed(f"mount {STICK} /mnt; test ! -e /mnt/second")
    takt("backup --verify /mnt/first")
    mount_shares()
    expect_kept("second")

with subtest("The backup is made again, and then the PC dies"):
    wait_for_gate()
    machine.succeed("takt backup /mnt/second --yes --host-keys; test ! -e /mnt/.second.partial")
    digest = machine.succeed(f"sha256sum {VOLUME} /etc/ssh/ssh_host_*")
    evidence = history()[-1]["runs"][0]
    machine.crash()
    on_bench("mv", *(f"fresh/{it}" for it in SYSTEM_DISKS), ".")
    # A slot before the card's gives the card the next bus number.
    machine.boot_arguments += ["-device", "pcie-root-port,chassis=2,addr=0x0f"]
    add_disk("new", "8G")

with subtest("A damaged, partial or foreign backup is refused before any write"):
    prepare_installer()
    machine.succeed(f"test ! -e /srv/recipes/file; mount {STICK} /mnt")
    machine.succeed("cd /tmp; for it in damaged partial; do cp -r /mnt/second $it; done")
    machine.succeed("echo x | dd of=/tmp/damaged/guest-plc.tar bs=1 seek=2000 conv=notrunc")
    expect_refusal("/tmp/damaged", "guest-plc.tar: it differs")
    machine.succeed("truncate --size -512 /tmp/partial/host.tar")
    expect_refusal("/tmp/partial", "host.tar has")
    write("/run/current-system/etc/hostname", "oven\n")
    expect_refusal("/mnt/second", "it is of the host testbench")
    write("/run/current-system/etc/hostname", "testbench\n")

with subtest("The installer says where the card is now, and the power fails in the restore"):
    restore = f"{INSTALL} {NEW_DISK} --restore /mnt/second"
    assert "0000:02:00.0" in machine.succeed(f"{restore} --dry-run")
    start_until_stalled(f"{restore} --yes")
    machine.crash()

with subtest("A second attempt restores all of it"):
    machine.succeed(f"mount {STICK} /mnt; echo {NEW_DISK} | {restore}")
    root = table_of(NEW_DISK)["plant-root"]
    in_partition(root, "grep edited etc/nixos-from-backup/flake.nix")
    machine.succeed("rm -r /srv/recipes /etc/ssh/ssh_host_*")
    in_partition(root, "cp -a --parents srv/recipes etc/ssh etc/takt-data-partition /")

with subtest("With the card's new address it passes a new trial, and the guest's data is whole"):
    reboot_into("moved")
    wait_for_gate()
    assert [it["verdict"] for it in history()][-1] == "kept"
    assert history()[-1]["generation"]["system"] == SYSTEMS["moved"]
    wait_for_outputs(1)
    assert machine.succeed("findmnt -no SOURCE /var/lib/takt").strip() == f"/dev/{NEW_DISK}3"
    assert machine.succeed(f"sha256sum {VOLUME} /etc/ssh/ssh_host_*") == digest
    mount_shares()
    expect_kept("second")
    keep("third")
    both = takt(f"acceptance {evidence} {history()[-1]['runs'][0]}", status=1)
    assert "the system was changed between the runs" in both["reasons"], both
    machine.succeed("grep kept /var/lib/takt/trials-of-installation-1/*.json")
