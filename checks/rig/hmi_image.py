"""Linux in the place of Windows, for checks/hosts/testbench/variants/hmi.nix. It boots from a disc,
and has the tools of a TPM and a Modbus client."""

import tempfile
from pathlib import Path

from . import debian, uefi, vendor_image
from .archive import Tree

FOLDER = "/var/lib/hmi"
MODULES = [
    *("ahci", "sd_mod", "virtio_pci", "virtio_blk", "ext4", "crc32c_generic"),
    *("e1000e", "9p", "9pnet_virtio", "xhci_pci", "button", "evdev"),
]
INITTAB = "::respawn:-/bin/sh\n::respawn:/bin/acpid -f -l /dev/null\n::shutdown:/bin/umount -a -r\n"
LOADER_ENTRY = "linux /bzImage\ninitrd /initrd\noptions root=/dev/vda rw console=ttyS0 quiet\n"
# tpm2 loads it by name.
TPM_LIBRARY = Path("/usr/lib/x86_64-linux-gnu/libtss2-tcti-device.so.0")
# Microsoft has signed it.
SHIM = Path("/usr/lib/shim/shimx64.efi.signed")


def root_tree() -> Tree:
    tree = vendor_image.root_tree(None)
    tree.add_file("/etc/inittab", INITTAB)
    tree.add_file("/etc/acpi/PWRF/00000080", "#!/bin/sh\npoweroff\n", 0o755)
    for program in ("mbpoll", "tpm2"):
        tree.add_program(f"/bin/{program}", Path("/usr/bin", program))
    tree.add_program(str(TPM_LIBRARY), TPM_LIBRARY)
    return tree


def add_to(tree: Tree) -> None:
    linux = {
        "bzImage": debian.read("/boot/vmlinuz-"),
        "initrd": debian.initramfs("vendor-initrd", MODULES).to_initramfs(),
        "loader/entries/hmi.conf": LOADER_ENTRY.encode(),
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        root_tree().write_ext4(folder / "root.ext4", "64M")
        uefi.write_boot_disc(folder / "unsigned.iso", linux)
        uefi.write_boot_disc(folder / "signed.iso", {uefi.LOADER: SHIM.read_bytes()})
        for file in folder.iterdir():
            tree.add_file(f"{FOLDER}/{file.name}", file.read_bytes())
