# For scenarios that install. All programs are real but nixos-install and nixos-enter, which need
# a built system: iso-install.py runs the first.
WORK = "/var/tmp/install"
INSTALL = f"takt install --payload {WORK}/payload.json"
LOOK = f"{WORK}/look"
GIB = 1 << 30

NIXOS_INSTALL = f"""#!/bin/sh
set -eu
mountpoint -q "$2/boot"
case $* in
  *--no-bootloader*) touch "$2/etc/NIXOS"; {WORK}/bin/stall copying ;;
  *) install -D /dev/null "$2/boot/EFI/BOOT/BOOTX64.EFI" ;;
esac
"""
MKFS = f"""#!/bin/sh
set -eu
PATH=${{PATH#*:}} mkfs.ext4 "$@"
case $* in
  *takt-data*) {WORK}/bin/stall data ;;
  *) {WORK}/bin/stall root ;;
esac
"""
# As strict as systemd 261 and later, whatever the machine has.
REPART = """#!/bin/sh
for disk; do :; done
if ls /sys/block/"${disk##*/}"/*/partition >&2; then echo "a partition is busy" >&2; exit 1; fi
exec "$(PATH=${PATH#*:} command -v systemd-repart)" "$@"
"""
STALL = f"""#!/bin/sh
if [ "$1" = "${{STALL_AT-}}" ]; then touch {WORK}/stalled; sleep 900; fi
"""


def write(path, text, mode=644):
    machine.succeed(f"printf %s {shlex.quote(text)} | install -D -m {mode} /dev/stdin {path}")


def table_of(disk):
    dump = json.loads(machine.succeed(f"sfdisk --json /dev/{disk}"))
    return {it.get("name"): it for it in dump["partitiontable"]["partitions"]}


def in_partition(partition, command):
    return machine.succeed(
        f"mount {partition['node']} {LOOK}; trap 'cd /; umount {LOOK}' EXIT; cd {LOOK}; {command}"
    )


def prepare_installer():
    """Returns the rebuild kit."""
    machine.succeed(f"mkdir -p {LOOK}")
    write(f"{WORK}/bin/nixos-install", NIXOS_INSTALL, 755)
    write(f"{WORK}/bin/nixos-enter", '#!/bin/sh\necho "entered $*"\n', 755)
    write(f"{WORK}/bin/mkfs.ext4", MKFS, 755)
    write(f"{WORK}/bin/systemd-repart", REPART, 755)
    write(f"{WORK}/bin/stall", STALL, 755)
    write(f"{WORK}/source/flake.nix", "{ outputs = _: { }; }\n", 444)
    write(f"{WORK}/size", f"{GIB}\n")
    kit = machine.succeed(f"nix-store --add {WORK}/source").strip()
    payload = {
        "format": "takt-installer",
        "version": 1,
        "host": "testbench",
        "system": "/run/current-system",
        "rebuild_kit": kit,
        "source": kit,
        "flake_folder": "",
        "closure_size_file": f"{WORK}/size",
        # In lower case, which systemd-repart does not keep by itself.
        "root_label": "plant-root",
        "esp_label": "plant-boot",
        "medium_label": "TAKT",
        "initrd_modules": [],
        "has_login": False,
        "keeps_passwords": True,
        "search_path": f"{WORK}/bin:{machine.succeed('echo $PATH').strip()}",
    }
    write(f"{WORK}/payload.json", json.dumps(payload))
    return kit
