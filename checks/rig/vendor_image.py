"""Systems as a vendor ships them, for checks/hosts/testbench/variants/images.nix: Debian's kernel,
and an ext4 root with BusyBox' init and login."""

import subprocess
import tarfile
import tempfile
from pathlib import Path

from . import debian, uefi
from .archive import Tree

FOLDER = "/var/lib/images"
PASSWORD = "a vendor's secret"
MODULES = [
    *("ata_piix", "sd_mod", "virtio_pci", "virtio_blk", "ext4", "crc32c_generic"),
    *("e1000", "virtio_net", "9p", "9pnet_virtio", "vmw_vsock_virtio_transport", "button", "evdev"),
]
INITTAB = """\
::sysinit:/bin/mount -t tmpfs tmpfs /run
::respawn:/bin/getty 115200 ttyS0
::shutdown:/bin/umount -a -r
"""
WITH_AGENT = "::respawn:/bin/takt agent\n::respawn:/bin/acpid -f -l /dev/null\n"
LOADER_ENTRY = "linux /bzImage\ninitrd /initrd\noptions root=/dev/vdb rw console=ttyS0 quiet\n"


def output_of(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, text=True, check=True).stdout


def root_tree(agent: Path | None) -> Tree:
    tree = Tree()
    for folder in ("/dev", "/proc", "/sys", "/run", "/mnt", "/root", "/var/run"):
        tree.add_folder(folder)
    tree.add_program("/bin/busybox", Path("/usr/bin/busybox"))
    for applet in set(output_of("busybox", "--list").split()) - {"busybox"}:
        tree.add_link(f"/bin/{applet}", "busybox")
    tree.add_link("/sbin/init", "../bin/busybox")
    tree.add_program("/bin/cyclictest", Path("/usr/bin/cyclictest"))
    password_hash = output_of("busybox", "mkpasswd", "-m", "sha256", PASSWORD).strip()
    tree.add_file("/etc/passwd", f"root:{password_hash}:0:0::/root:/bin/sh\n")
    tree.add_file("/etc/group", "root:x:0:\n")
    tree.add_file("/etc/inittab", INITTAB + (WITH_AGENT if agent else ""))
    if agent:
        tree.add_program("/bin/takt", agent)
        tree.add_file("/etc/acpi/PWRF/00000080", "#!/bin/sh\npoweroff\n", 0o755)
    return tree


def write_files(folder: Path, takt: Path) -> None:
    def to_qcow2(raw: Path, name: str) -> None:
        output_of("qemu-img", "convert", "-f", "raw", "-O", "qcow2", raw, folder / name)

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        root_tree(None).write_ext4(folder / "rootfs.ext4", "32M")
        root_tree(takt).write_ext4(scratch / "root", "48M")
        to_qcow2(scratch / "root", "agent-rootfs.qcow2")
        (scratch / "code").write_bytes(uefi.code_for_nested_guests())
        to_qcow2(scratch / "code", "ovmf.code.qcow2")
        to_qcow2(uefi.VARIABLES, "ovmf.vars.qcow2")

        (folder / "password").write_bytes(f"{PASSWORD}\r\n".encode())
        (scratch / "recipe").write_text("from the tarball\n")
        with tarfile.open(folder / "data.tar.gz", "w:gz") as tarball:
            tarball.add(scratch / "recipe", "recipe")

        boot_files = {
            "bzImage": debian.read("/boot/vmlinuz-"),
            "initrd": debian.initramfs("vendor-initrd", MODULES).to_initramfs(),
        }
        for file, content in boot_files.items():
            (folder / file).write_bytes(content)
        menu = {"loader/entries/vendor.conf": LOADER_ENTRY.encode()}
        uefi.write_boot_disk(folder / "boot.img", boot_files | menu)


def add_to(tree: Tree, takt: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        write_files(Path(name), takt)
        for file in Path(name).iterdir():
            tree.add_file(f"{FOLDER}/{file.name}", file.read_bytes())
