# The example's networks work as written, and host and guests keep one time.
# Plays on: variants/networks
# Needs: clocks
# NixOS only: the rig has no networkd, and no systemd in its guests.
FAR = "ip netns exec far"


def ping(address):
    return f"ping -c 1 -W 20 {address}"


boot()
machine.succeed(
    "ip netns add far; ip link set far-office netns far; ip link set far-plant netns far"
)
for command in (
    "link add link far-office name tagged type vlan id 20",
    "address add 10.0.3.99/24 dev far-office",
    "address add 192.168.20.1/24 dev tagged",
    "address add 192.168.10.1/24 dev far-plant",
    *(f"link set {it} up" for it in ("far-office", "tagged", "far-plant")),
):
    machine.succeed(f"{FAR} ip {command}")
wait_for_shell("plc")
machine.wait_until_succeeds(r"echo 'echo rea\dy' | takt console hmi | grep ready")

with subtest("The host keeps its management port, and has no address on the guests' networks"):
    machine.wait_until_succeeds("ip address show enp1s0 | grep 10.0.3.15/")
    # QEMU's DHCP server hears all of the cable, and resets connections that are not meant for it.
    machine.send_monitor_command("set_link dhcp off")
    machine.wait_until_succeeds(f"{FAR} ssh-keyscan -T 60 10.0.3.15 | grep ssh-")
    for port in ("plant", "office", "cell", "vlan20", "enp2s0"):
        assert machine.succeed(f"ip -oneline address show {port}") == "", port

with subtest("The controller has its fixed address and its router on the plant's network"):
    machine.wait_until_succeeds(f"{FAR} {ping('192.168.10.20')}")
    in_guest("plc", "ip route | grep 'default via 192.168.10.1'")

with subtest("The HMI is on the VLAN, and on no other network of that cable"):
    machine.wait_until_succeeds(f"{FAR} {ping('192.168.20.30')}")
    machine.fail(f"{FAR} {ping('-I far-office 192.168.20.30')}")

with subtest("Only the HMI reaches the controller's Modbus port, over the private link"):
    in_guest("plc", "systemd-run systemd-socket-activate --accept --inetd -l 502 $(type -P id)")
    assert "root" in in_guest("hmi", "until cat </dev/tcp/10.99.0.1/502; do sleep 5; done")[-1]
    machine.fail(f"{FAR} timeout 20 bash -c ': </dev/tcp/192.168.10.20/502'")

with subtest("The controller slews to the host's clock, and the HMI steps to it"):
    expect_slewing("plc")
    wait_for_offset("hmi", -1, 1)

with subtest("The host follows the plant's PTP clock"):
    master = "$(type -P ptp4l) -S -i far-office --serverOnly=1 --uds_address=/run/far-ptp"
    machine.succeed(f"systemd-run -p NetworkNamespacePath=/run/netns/far {master}")
    machine.wait_until_succeeds("pmc -u -b 0 'GET PORT_DATA_SET' | grep 'portState *SLAVE'")

with subtest("The HMI's screen asks for a login, and it keeps its volume over its own reboot"):
    in_guest("hmi", "test -e /dev/fb0 && ! pgrep -t tty1 bash && echo kept > /data/file")
    pid, (boot_id,) = qemu_pid("hmi"), in_guest("hmi", "cat /proc/sys/kernel/random/boot_id")
    type_in("hmi", "reboot")
    machine.wait_until_succeeds(
        f"echo 'grep -v {boot_id} /proc/sys/kernel/random/boot_id && cat /data/file'"
        " | takt console hmi | grep ^kept"
    )
    assert qemu_pid("hmi") == pid
    takt("audit")

with subtest("It shuts down cleanly"):
    machine.succeed("takt guest stop hmi")
    assert "cut off" not in finding("guest.hmi.running")["found"]
