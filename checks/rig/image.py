"""The plant PC's disk."""

import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

from . import debian, uefi
from .archive import Tree
from .system import System

CRATE = Path(__file__).resolve().parents[2] / "pkgs/takt"
# As on NixOS, these follow the system that is switched to.
GENERATED_FOLDERS = ["takt", "sysctl.d", "tmpfiles.d", "modules-load.d", "systemd/system"]
EARLY_MODULES = [
    "virtio_pci",
    "virtio_blk",
    "virtio_console",
    "virtio_net",
    "ext4",
    "crc32c_generic",
]
LATE_MODULES = ["kvm_amd", "vhost_net", "vhost_vsock", "vfio_pci", "e1000e", "vfat"]
LATE_MODULES += ["nf_tables", "sd_mod", "uas"]
# Nothing in the scenarios needs these, and each costs seconds of every emulated boot.
MASKED_UNITS = (debian.FILES / "masked-units").read_text().split()
CPU_KINDS = ["housekeeping", "isolated", "ordinary"]
GENERATORS = "/usr/lib/systemd/system-generators"
NEEDED_GENERATORS = ("bless-boot-generator", "fstab-generator")


def build_takt() -> Path:
    """The guests' program lies beside it, as takt-agent."""
    command = ["cargo", "build", "--release", "--locked", "--quiet", "--package=takt"]
    takt = Path(os.environ["CARGO_TARGET_DIR"], "release/takt")
    subprocess.run([*command, "--no-default-features"], cwd=CRATE, check=True)
    shutil.copy(takt, takt.with_name("takt-agent"))
    subprocess.run(command, cwd=CRATE, check=True)
    return takt


def glue(takt: Path) -> Tree:
    tree = Tree()
    tree.add_file("/usr/bin/takt", takt.read_bytes(), 0o755)
    for script in ("backdoor", "rig-setup"):
        tree.add_file(f"/usr/local/bin/{script}", (debian.FILES / script).read_text(), 0o755)
    units = "/usr/local/lib/systemd/system"
    for unit in (debian.FILES / "units").iterdir():
        tree.add_file(f"{units}/{unit.name}", unit.read_text())
    for unit in ("backdoor.service", "rig-setup.service"):
        tree.add_link(f"{units}/sysinit.target.wants/{unit}", f"../{unit}")
    for unit in MASKED_UNITS:
        tree.add_link(f"{units}/{unit}", "/dev/null")
    for folder in GENERATED_FOLDERS:
        tree.add_link(f"/etc/{folder}", f"/run/current-system/etc/{folder}")
    tree.add_file("/usr/lib/sysusers.d/microvm.conf", "u microvm -:kvm\n")
    tree.add_link("/usr/bin/nft", "../sbin/nft")
    tree.add_file("/etc/hostname", "testbench\n")
    return tree


def write_root(disk: Path, tree: Tree) -> None:
    """Debian's root, less what the tree replaces, with the tree on top."""
    replaced = [f".{path}" for path, (_, content) in tree.entries.items() if content]
    archive = disk.with_suffix(".tar")
    with tarfile.open(debian.PLANT_TAR) as base, tarfile.open(archive, "w") as root:
        for member in base:
            is_idle_generator = f"{GENERATORS}/" in member.name and not member.name.endswith(
                NEEDED_GENERATORS
            )
            if not is_idle_generator and not any(
                f"{member.name}/".startswith(f"{path}/") for path in replaced
            ):
                root.addfile(member, base.extractfile(member) if member.isfile() else None)
    tree.write_ext4(disk, "2G")


def build(folder: Path, systems: list[System], takt: Path) -> list[str]:
    """Returns the QEMU arguments that boot the first of the systems."""
    tree, first = glue(takt), systems[0]
    for system in systems:
        system.add_to(tree, takt)
    (folder / "kernel").write_bytes(debian.read("/boot/vmlinuz-"))
    (folder / "initrd").write_bytes(debian.initramfs("plant-init", EARLY_MODULES).to_initramfs())
    # modprobe goes by content, not by name, and unpacking is slow under emulation.
    for file, module in debian.unpacked_modules(LATE_MODULES).items():
        tree.add_file(file, module)
    if first.boot_loader:
        uefi.add_first_generation(tree, first)
        boot = uefi.write_esp(folder, first)
    else:
        boot = ["-kernel", "kernel", "-initrd", "initrd", "-append", first.command_line]
    write_root(folder / "root.img", tree)
    declared = json.loads(first.golden["plan.json"])["boot"]
    return [
        *("-smp", str(sum(len(declared.get(f"{it}_cpus", [])) for it in CPU_KINDS))),
        *first.hardware,
        *("-drive", "id=root,if=none,format=raw,file=root.img"),
        *("-device", "virtio-blk-pci,drive=root"),
        # The management port, with a link but no way out.
        *(
            "-netdev",
            "user,id=office,restrict=on",
            "-device",
            "virtio-net-pci,netdev=office,romfile=",
        ),
        *boot,
    ]
