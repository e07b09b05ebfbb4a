//! What happens now and then on a plant's PC. Each event gives the kernel the work of the real
//! thing, on objects of its own where it would otherwise cut a login off or lose something.

pub(super) struct Event {
    pub name: &'static str,
    /// A shell command that succeeds if the machine has what the event needs. It runs before the
    /// measurement, and also loads the modules that the real thing would not.
    pub needs: &'static str,
    /// It runs in a scratch folder, and has the programs `$STRESS_NG` and `$QEMU`.
    pub script: &'static str,
}

const fn always(name: &'static str, script: &'static str) -> Event {
    let needs = "true";
    Event {
        name,
        needs,
        script,
    }
}

pub(super) const EVENTS: [Event; 16] = [
    // What the other rows would show without their events.
    always("nothing", "true"),
    // A sandbox like that of Nix, with a compiler's forks, memory and files.
    always(
        "rebuild",
        r#"unshare --mount --net --ipc --uts --pid --fork --mount-proc "$STRESS_NG" --quiet \
            --timeout 2 --fork 1 --vm 1 --vm-bytes 64M --hdd 1 --hdd-bytes 16M"#,
    ),
    always(
        "units",
        "systemd-run --quiet --wait --collect true
        systemd-run --quiet --wait --collect -p DynamicUser=yes -p PrivateDevices=yes \
            -p SystemCallFilter=@system-service -p IPAddressDeny=any true",
    ),
    always("daemon-reload", "systemctl daemon-reload"),
    // The handshake, and then the session that a key would open.
    Event {
        name: "ssh-login",
        needs: "systemctl is-active sshd.service sshd.socket && ssh-keyscan -T 30 localhost",
        script: "ssh-keyscan -T 30 -t ed25519,rsa localhost
            systemd-run --quiet --wait --collect -p User=nobody -p PAMName=sshd true",
    },
    always("sync", "sync"),
    always("drop-caches", "echo 3 > /proc/sys/vm/drop_caches"),
    always("compact-memory", "echo 1 > /proc/sys/vm/compact_memory"),
    // A driver that does nothing, and that nobody else has loaded.
    Event {
        name: "module",
        needs: "modinfo nlmon && ! test -e /sys/module/nlmon",
        script: "modprobe nlmon; modprobe --remove nlmon",
    },
    Event {
        name: "link",
        needs: "modprobe veth",
        script: "unshare --net sh -ec 'ip link add near type veth peer name far
            for state in up down up; do ip link set near $state; ip link set far $state; done'",
    },
    Event {
        name: "firewall",
        needs: "systemctl is-active firewall.service nftables.service",
        script: r#"for unit in firewall nftables; do
            if systemctl --quiet is-active "$unit"; then systemctl reload "$unit"; fi
            done"#,
    },
    always(
        "clock-step",
        "date --set '+0.001 seconds'; date --set '-0.001 seconds'",
    ),
    // A stick's drivers, and a new disk with FAT on it, which is written and taken away.
    Event {
        name: "usb-stick",
        needs: "modprobe loop && command -v mkfs.vfat",
        script: "modprobe --all --use-blacklist usb_storage uas sd_mod
        mkfs.vfat -C stick 16384; mkdir -p mounted
        unshare --mount sh -ec 'mount -o loop stick mounted; head -c 4M /dev/zero > mounted/file'
        rm stick",
    },
    // A journal of its own, as each rotation of the machine's would push old entries out.
    always(
        "log-rotation",
        "systemd-run --quiet --wait --collect -p LogNamespace=takt-day echo a line
        journalctl --namespace=takt-day --rotate
        systemctl stop 'systemd-journald*@takt-day.*'
        rm -rf /var/log/journal/*.takt-day /run/log/journal/*.takt-day",
    ),
    Event {
        name: "metrics-scrape",
        needs: "systemctl cat takt-metrics.service",
        script: r#"systemctl start takt-metrics.service
            systemctl --quiet is-active prometheus-node-exporter || exit 0
            address=$(systemctl cat prometheus-node-exporter | grep -Po 'listen-address[ =]\K\S+')
            curl --silent --show-error --noproxy '*' --output /dev/null "$address/metrics""#,
    },
    // It runs its firmware, finds no disk, and ends where it would reboot.
    Event {
        name: "other-guest",
        needs: r#"test -x "$QEMU""#,
        script: r#""$QEMU" -machine q35,accel=kvm -m 64 -nodefaults -display none -no-reboot \
            -boot reboot-timeout=0"#,
    },
];
