# An HMI runs beside the controller, with its ports, and harms neither its cycle nor its files.
# Plays on: variants/hmi
# Needs: clocks
# Rig only: the images are made of Debian's packages.
import socket

DATA = "/var/lib/takt/guests"
# Answers each request for one register with 4711.
MODBUS_SERVER = r"""
socket(S, 2, 1, 0); bind(S, pack("SnNx8", 2, 502, 0)) or die; listen(S, 1);
while (accept(C, S)) {
  syswrite(C, substr($q, 0, 4) . pack("n", 5) . substr($q, 6, 2) . pack("Cn", 2, 4711))
    while sysread(C, $q, 12);
}
"""


def hmi(command):
    return in_guest("hmi", command)


def wait_for_hmi():
    """For its next boot. A key that is pressed before Linux runs would open a menu."""
    boots = 1 + len(HMI_BOOTS)
    machine.wait_until_succeeds(
        f"test $(takt console hmi --log | grep -c 'built-in shell') = {boots}"
    )
    HMI_BOOTS.extend(hmi("cat /proc/sys/kernel/random/boot_id"))


def preemptions():
    status = read(f"/proc/{qemu_pid()}/task/{vcpu_tid()}/status")
    return re.findall(r"nonvoluntary_ctxt_switches:\s*(\d+)", status)[0]


def as_qemu_of(guest, command):
    uid = machine.succeed(f"ps -o uid= -p {qemu_pid(guest)}").strip()
    user = f"--setuid {uid} --setgid $(id -g microvm)"
    return machine.execute(f"nsenter --target {qemu_pid(guest)} --mount {user} {command}")[0] == 0


def wait_for_usb(present):
    listing = "cat /sys/bus/usb/devices/[0-9]-[0-9]/idVendor | sort | xargs"
    eventually(lambda: hmi(listing) == [present])


HMI_BOOTS = []
machine.wait_for_unit("takt-apply.service")
machine.succeed(
    "systemctl stop microvm@hmi microvm@panel; systemctl mask --runtime takt-release@plc"
)
machine.succeed("systemctl stop takt-release@plc; ip link add cell up type bridge")
# QEMU hears of a USB device from udev.
machine.succeed("modprobe xhci_pci; /usr/lib/systemd/systemd-udevd --daemon >&2")
machine.succeed("systemctl start microvm@plc")
wait_for_shell("plc")

with subtest("Control does not depend on an HMI that cannot start, and the audit says why"):
    assert "password file" in finding("guest.hmi.running")["found"]
    takt("audit")
    assert [it["running"] for it in takt("status")["ordinary_guests"]] == [False, False]
    assert "ordinary guest" in machine.fail("takt bench hmi 2>&1")

with subtest("The controller's clock is set at its release, and from then on only slewed"):
    step_host_clock(30)
    wait_for_offset("plc", -31, -29)
    machine.succeed("takt guest release plc")
    expect_slewing("plc")

with subtest("Secure Boot refuses an unsigned disc, and starts one that Microsoft signed"):
    quiet = preemptions()
    machine.succeed("takt guest start panel")
    machine.wait_until_succeeds("takt console panel --log | grep -a 'grubx64.efi'")
    assert "Access Denied" in machine.succeed("takt console panel --log")
    greeting = "perl -MIO::Socket::UNIX -e 'print IO::Socket::UNIX->new(shift)->getline'"
    assert machine.succeed(f"{greeting} /run/takt-guests/panel/screen.sock").startswith("RFB")
    assert machine.succeed(f"taskset -cp {qemu_pid('panel')}").split()[-1] == "0"
    machine.succeed("takt guest stop panel")

with subtest("The HMI boots from its disc, on a core of its own, with a new disk"):
    machine.succeed(r"printf 'sesame\r\n' > /var/lib/hmi/password; takt guest start hmi")
    wait_for_hmi()
    ends = takt("status")["ordinary_guests"][0]["unasked_ends"]
    assert hmi("cat /sys/block/sda/size") == [str(64 * 2048)]
    assert int(machine.succeed(f"du -m {DATA}/hmi/disks/new.raw").split()[0]) >= 64
    assert machine.succeed(f"taskset -cp {qemu_pid('hmi')}").split()[-1] == "2"
    limits = machine.succeed("cd /sys/fs/cgroup/takt_ordinary_3.slice; cat cpu.weight */memory.max")
    assert limits.split() == ["50", str(1024 << 20)], limits
    takt("audit")
    assert finding("guest.hmi.misplaced-threads")["status"] == "pass"

with subtest("A VNC client reads its screen, but only with the password"):
    hmi(r"yes $(printf '\1\1\377') | head -c 8000000 | dd of=/dev/fb0 bs=1M; true")
    snapshot = "vncsnapshot -quiet -nojpeg -passwd /tmp/key 127.0.0.1:1 /tmp/screen.jpg 2>&1"
    machine.succeed(r"printf 'WRONGKEY' > /tmp/key")
    assert "uthentication fail" in machine.fail(snapshot)
    # The password, as VNC stores it.
    machine.succeed(rf"printf '\x0b\xa7\x55\xa9\x23\x04\xb7\x8a' > /tmp/key; {snapshot}")
    pixel = machine.succeed("djpeg -scale 1/8 /tmp/screen.jpg | tail -c 3 | od -An -tu1").split()
    assert [int(it) > 128 for it in pixel] == [True, False, False], pixel

with subtest("Its Modbus client reads the controller over the private link"):
    machine.succeed(f"printf %s {shlex.quote(MODBUS_SERVER)} > /srv/recipes/modbus.pl")
    in_guest("plc", "mkdir /mnt; mount -t 9p recipes /mnt; ip address add 10.99.0.1/24 dev eth0")
    in_guest("plc", "(perl /mnt/modbus.pl &)")
    hmi("ip link set eth0 up; ip address add 10.99.0.2/24 dev eth0")
    assert "4711" in " ".join(hmi("until mbpoll -1 -o 10 10.99.0.1; do sleep 1; done"))

with subtest("USB devices arrive by id and by port, and come back after replugging"):
    # The guest's own tablet is 0627.
    machine.send_monitor_command("device_add usb-ccid,id=dongle,bus=usb.0,port=1")
    machine.send_monitor_command("device_add usb-wacom-tablet,bus=usb.0,port=2")
    machine.send_monitor_command("device_add usb-mouse,bus=usb.0,port=3")
    wait_for_usb("056a 0627 08e6")
    machine.send_monitor_command("device_del dongle")
    wait_for_usb("056a 0627")
    machine.send_monitor_command("device_add usb-ccid,id=again,bus=usb.0,port=4")
    wait_for_usb("056a 0627 08e6")

with subtest("A serial line carries data both ways"), socket.socket(socket.AF_UNIX) as scale:
    scale.settimeout(300)
    scale.connect(str(machine.state_dir / "scale.sock"))
    hmi("exec 5<>/dev/ttyS1; stty -F /dev/ttyS1 -echo; echo weight >&5")
    assert scale.makefile().readline().strip() == "weight"
    scale.sendall(b"12.5 kg\n")
    assert hmi("head -n 1 <&5") == ["12.5 kg"]

with subtest("Each QEMU opens its own files and devices, and not the other's"):
    machine.succeed(f"echo recipe > {DATA}/plc/data; chmod 666 {DATA}/plc/data")
    dongle = machine.succeed(f"find /dev/bus/usb -uid {FIRST_GUEST_UID + 1}").split()
    assert len(dongle) == 2, dongle
    for owner, other, test in (
        ("plc", "hmi", f"-r {DATA}/plc/data"),
        ("plc", "hmi", "-w /run/takt-guests/plc/takt.qmp"),
        ("plc", "hmi", "-r /var/log/takt/plc/console.log"),
        ("hmi", "plc", f"-r {DATA}/hmi/disks/new.raw"),
        ("hmi", "plc", "-r /var/lib/hmi/root.ext4"),
        ("hmi", "plc", "-w /dev/ttyS1"),
        ("hmi", "plc", f"-w {dongle[0]}"),
    ):
        assert as_qemu_of(owner, f"test {test}") and not as_qemu_of(other, f"test {test}"), test
    assert not as_qemu_of("hmi", f"kill -0 {qemu_pid()}")

with subtest("Both write one shared folder, and on disk all stays as an older takt needs it"):
    in_guest("plc", "echo flour > /mnt/bread")
    hmi("mount -t 9p recipes /mnt; echo water >> /mnt/bread")
    assert read("/srv/recipes/bread").split() == ["flour", "water"]
    owners = machine.succeed(
        f"find /srv/recipes/bread {DATA}/hmi /var/log/takt/hmi -printf '%u\\n'"
    )
    assert set(owners.split()) == {"microvm"}, owners

with subtest("It thrashes within its limit, and reboots with no alert"):
    hmi("tpm2 nvdefine -Q -s 6 0x1500016 && printf secret | tpm2 nvwrite -i- 0x1500016")
    hmi("(while :; do ls -R /sys; tail /dev/zero; done >/dev/null 2>&1 &)")
    # It can only be slower on a slow computer.
    before_s = float(read("/proc/uptime").split()[0])
    hmi("dd if=/dev/zero of=/dev/sda bs=1M count=48 oflag=direct")
    assert float(read("/proc/uptime").split()[0]) - before_s > 20
    pid = qemu_pid("hmi")
    type_in("hmi", "reboot")
    wait_for_hmi()
    assert qemu_pid("hmi") == pid

with subtest("It powers off and is started again, and its TPM has kept the secret"):
    type_in("hmi", "poweroff")
    wait_for_hmi()
    assert qemu_pid("hmi") != pid and len(set(HMI_BOOTS)) == 3
    assert hmi("tpm2 nvread -s 6 0x1500016; echo") == ["secret"]
    wait_for_usb("056a 0627 08e6")
    assert takt("status")["ordinary_guests"][0]["unasked_ends"] == ends

with subtest("Through all of that, and its crash, the controller's vCPU was never preempted"):
    machine.succeed(f"kill -KILL {qemu_pid('hmi')}")
    eventually(lambda: takt("status")["ordinary_guests"][0]["unasked_ends"] == ends + 1)
    machine.succeed("takt guest stop hmi")
    assert preemptions() == quiet
    assert machine.succeed("stat -c %U /dev/ttyS1").strip() == "root"

with subtest("The unit of an older takt, with its one user, starts the controller from that data"):
    unit = "/etc/systemd/system/microvm@plc.service.d/overrides.conf"
    machine.succeed("takt guest stop plc --yes")
    machine.succeed(f"sed -i 's/ --own-user//; s/=!/=/' {unit}; systemctl daemon-reload")
    machine.succeed("takt guest start plc")
    wait_for_shell("plc")
    assert machine.succeed(f"ps -o user= -p {qemu_pid()}").strip() == "microvm"
    in_guest("plc", "mkdir /mnt; mount -t 9p recipes /mnt; echo salt >> /mnt/bread")
