# The installer, on loop devices.
# Plays on: testbench
# Needs: installer


def attach(image, size=None, flags=""):
    if size:
        machine.succeed(f"truncate --size {size} {WORK}/{image}")
    device = machine.succeed(f"losetup --find --show --partscan {flags} {WORK}/{image}")
    return device.strip().removeprefix("/dev/")


def detach(disk):
    machine.succeed(f"losetup --detach /dev/{disk}")
    machine.wait_until_succeeds(f"test ! -e /sys/block/{disk}/loop", timeout=60)


def writes_to(disk):
    counts = read(f"/sys/block/{disk}/stat").split()
    return {"written sectors": counts[6], "discarded sectors": counts[13]}


def expect_refusal(disk, reason):
    status, said = machine.execute(f"{INSTALL} {disk} --yes 2>&1")
    assert status == 2 and reason in said, f"status {status}:\n{said}"
    return said


def expect_installed(disk):
    table = table_of(disk)
    assert table.keys() == {"plant-boot", "plant-root", "takt-data"}, table
    assert table["plant-boot"]["size"] * 512 == 2 * GIB
    assert table["plant-root"]["size"] * 512 >= 3 * GIB
    for name, partition in table.items():
        node = partition["node"]
        assert machine.succeed(f"blkid --probe -o value -s LABEL {node}").strip() == name
    machine.fail("grep takt-install /proc/mounts")
    in_partition(table["plant-boot"], "test -f EFI/BOOT/BOOTX64.EFI")
    in_partition(
        table["plant-root"],
        f"grep -ix {table['takt-data']['uuid']} etc/takt-data-partition; test ! -e stale; "
        "[ $(stat -c %a etc/nixos/flake.nix) = 644 ]; "
        f"[ $(cd nix/var/nix/profiles; readlink $(readlink takt-rebuild-kit)) = {kit} ]; "
        f"test -f .{kit}/flake.nix; if mkdir var/lib/takt/guests; then false; fi",
    )
    return table


def install_until(moment, disk):
    machine.succeed(
        f"rm -f {WORK}/stalled; systemd-run --unit=installing --collect -E STALL_AT={moment} "
        f"$(command -v takt) install --payload {WORK}/payload.json {disk} --yes"
    )
    machine.wait_until_succeeds(f"test -e {WORK}/stalled", timeout=120)


def kill(unit):
    machine.succeed(f"systemctl stop --no-block {unit}; systemctl kill -s KILL {unit} || true")
    machine.succeed(f"systemctl stop {unit} || true; systemctl reset-failed {unit} || true")


machine.wait_for_unit("microvm@plc.service")
kill("microvm@plc")
machine.succeed("modprobe loop")
kit = prepare_installer()

disk = attach("plant.img", "7G")
machine.succeed(
    f"printf 'label: gpt\\n,64M,L\\n,64M,S\\n' | sfdisk --quiet /dev/{disk}; "
    f"mkfs.ext4 -q -L recipes /dev/{disk}p1; mkswap /dev/{disk}p2; "
    f"mount /dev/{disk}p1 {LOOK}; truncate --size 8M {LOOK}/store; mkfs.ext4 -q {LOOK}/store"
)

with subtest("A disk in use is refused"):
    machine.succeed(f"swapon /dev/{disk}p2")
    said = expect_refusal(disk, f"{disk}p1 is mounted at {LOOK}")
    assert f"{disk}p2 is in use as swap" in said
    machine.succeed(f"swapoff /dev/{disk}p2")

with subtest("The boot medium is refused, behind a partition and a loop device"):
    machine.succeed(f"mount --mkdir -o loop {LOOK}/store /iso")
    expect_refusal(disk, "it is the boot medium")
    machine.succeed(f"umount /iso; rmdir /iso; umount {LOOK}; sync")

before = writes_to(disk)
with subtest("So are an array's member, a loop device's backing, and a mount elsewhere"):
    above = machine.succeed(f"losetup --find --show /dev/{disk}p1").strip().removeprefix("/dev/")
    machine.succeed(
        "modprobe raid1; echo md7 > /sys/module/md_mod/parameters/new_array; cd /sys/block/md7/md; "
        f"echo none > metadata_version; cat /sys/class/block/{disk}p2/dev > new_dev"
    )
    assert f"{disk}p1 is held by {above}" in expect_refusal(disk, f"{disk}p2 is held by md7")
    machine.succeed("echo clear > /sys/block/md7/md/array_state")
    detach(above)
    outside = f"nsenter --target=1 --mount {INSTALL} {disk} --yes 2>&1"
    hidden = f"mount -o ro,noload /dev/{disk}p1 {LOOK} && {outside}; exit $?"
    assert "or a program holds it" in machine.fail(f"unshare --mount sh -c '{hidden}'")

with subtest("So are a partition, a small or read-only disk, and a stick after copytoram"):
    expect_refusal(f"{disk}p1", "name a whole disk")
    small = attach("small.img", "6G", "--read-only")
    assert "it is read-only" in expect_refusal(small, "use a disk of 7.0 GiB or more")
    machine.succeed(f"mkfs.vfat -C -n TAKT {WORK}/stick.img 1024")
    stick = attach("stick.img")
    expect_refusal(stick, "it is the boot medium")
    detach(small)
    detach(stick)

with subtest("The list shows model, size and contents"):
    machine.succeed("modprobe sd_mod; modprobe scsi_debug inq_product=PLANT-SSD virtual_gb=8")
    listed = machine.wait_until_succeeds(f"{INSTALL} | grep -A2 'PLANT-SSD, 8.0 GiB'", timeout=60)
    assert "no partition" in listed and "may not find this disk" in listed, listed
    machine.wait_until_succeeds("rmmod scsi_debug", timeout=60)

with subtest("Nothing is written until the disk's name is typed"):
    for answer in ("", "yes\\n"):
        status, said = machine.execute(f"printf '{answer}' | {INSTALL} {disk} 2>&1")
        assert status == 1 and re.search(r"64 MiB +ext4 +recipes +WILL BE ERASED", said), said
    said = machine.succeed(f"{INSTALL} {disk} --yes --dry-run")
    assert "nobody will be able to log in" in said and "no flake.lock" in said
    assert writes_to(disk) == before

with subtest("Nor if the disk has changed while the question stood"):
    asked = f"until grep -qs 'type {disk}' {WORK}/said; do sleep 1; done"
    answer = f"{asked}; wipefs --quiet --all /dev/{disk}p2; echo {disk}"
    machine.fail(f"({answer}) | {INSTALL} {disk} > {WORK}/said 2>&1")
    assert "the disks have changed" in read(f"{WORK}/said")

with subtest("A used disk is erased and installed"):
    said = machine.succeed(f"echo {disk} | script -qec '{INSTALL} /dev/{disk}' /dev/null")
    assert re.search("entered --root .*/passwd", said), said
    first = expect_installed(disk)

with subtest("A second disk is refused while the first has the same labels"):
    blank = attach("blank.img", "7G")
    expect_refusal(blank, f"{disk}p2 also has the label plant-root")
    detach(disk)

with subtest("A blank disk is installed, after an end with the data partition half made"):
    install_until("data", blank)
    expect_refusal(blank, "another 'takt install' is running")
    kill("installing")
    install_until("copying", blank)
    machine.fail("ls /run/takt-install/boot/EFI")
    kill("installing")
    machine.succeed(f"{INSTALL} {blank} --yes")
    damaged = expect_installed(blank)["takt-data"]
    assert damaged["uuid"] != first["takt-data"]["uuid"]

with subtest("A damaged data partition is erased only on request"):
    machine.succeed(f"wipefs --all {damaged['node']}")
    expect_refusal(blank, "holds no ext4")
    machine.succeed(f"{INSTALL} {blank} --yes --erase-data")
    assert table_of(blank)["takt-data"]["uuid"] != damaged["uuid"]
    detach(blank)
    machine.succeed(f"rm {WORK}/blank.img")

with subtest("A guest does not start without the data partition"):
    uuid_of_data = first["takt-data"]["uuid"].lower()
    # NixOS has both by itself.
    if machine.execute("test -e /etc/systemd/system-generators/takt-data")[0] != 0:
        generator = '#!/bin/sh\nexec /usr/bin/takt generate-data-mount "$1"\n'
        write("/run/systemd/system-generators/takt-data", generator, 755)
        machine.succeed("systemd-run /usr/lib/systemd/systemd-udevd")
    escape = f"systemd-escape --path --suffix=device /dev/disk/by-partuuid/{uuid_of_data}"
    device_unit = machine.succeed(escape).strip()
    write(f"'/run/systemd/system/{device_unit}.d/haste.conf'", "[Unit]\nJobRunningTimeoutSec=1\n")
    machine.succeed(f"echo {uuid_of_data} > /etc/takt-data-partition; systemctl daemon-reload")
    assert "dependency" in machine.fail("systemctl start microvm@plc 2>&1")

with subtest("With it, the guest's folder is on it"):
    disk = attach("plant.img")
    machine.wait_until_succeeds(f"systemctl is-active '{device_unit}'", timeout=120)
    machine.succeed("systemctl start microvm@plc")
    source = machine.succeed("findmnt -no SOURCE --target /var/lib/takt/guests/plc").strip()
    assert source == f"/dev/{disk}p3"
    kill("microvm@plc")
    machine.succeed("cd /var/lib/takt; mkdir -p trials; echo '{}' > trials/000001.json")
    recipe = machine.succeed(
        "cd /var/lib/takt; head -c 1M /dev/urandom > guests/plc/recipe; sha256sum guests/plc/recipe"
    )
    # It may still be storing the incident of that end.
    machine.succeed("systemctl stop takt-supervise@plc")
    machine.succeed("systemctl stop var-lib-takt.mount; rm /etc/takt-data-partition")
    in_partition(table_of(disk)["plant-root"], "touch stale")

with subtest("The power fails in a reinstall, with the old system gone and no new one"):
    assert re.search("takt-data +will be kept", machine.succeed(f"{INSTALL} {disk} --dry-run"))
    machine.succeed("sync")
    install_until("root", disk)
    machine.crash()
    machine.start()
    machine.succeed("modprobe loop")
    disk = attach("plant.img")
    assert table_of(disk).keys() == {"takt-data"}

with subtest("The second attempt makes a new system, and keeps the data"):
    machine.succeed(f"echo /dev/{disk} | {INSTALL} {disk}")
    data = expect_installed(disk)["takt-data"]
    assert all(data[key] == first["takt-data"][key] for key in ("start", "size", "uuid"))
    assert in_partition(data, "sha256sum guests/plc/recipe") == recipe
    in_partition(data, "test ! -e trials; test -f trials-of-installation-1/000001.json")
    machine.succeed(f"e2fsck -fn {data['node']}")

detach(disk)
machine.succeed(f"rm -r {WORK}")
