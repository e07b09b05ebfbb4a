"""Booting the plant PC as an installed machine does: OVMF, then systemd-boot."""

import functools
import lzma
import re
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path
from typing import TYPE_CHECKING

from . import boot_menu, debian
from .archive import Tree

if TYPE_CHECKING:
    from .system import System

CODE = Path("/usr/share/OVMF/OVMF_CODE_4M.fd")
VARIABLES = Path("/usr/share/OVMF/OVMF_VARS_4M.fd")
SECURE_CODE = Path("/usr/share/OVMF/OVMF_CODE_4M.secboot.fd")
SECURE_VARIABLES = Path("/usr/share/OVMF/OVMF_VARS_4M.ms.fd")
ESP_START_MIB = 1
ESP_SIZE_MIB = 96
LOADER = "EFI/BOOT/BOOTX64.EFI"


@functools.cache
def code_for_nested_guests(file: Path = CODE) -> bytes:
    """OVMF's interrupt handler restores CR8, which it never changes. In a nested guest that write
    can abort the emulator (QEMU 10, `assertion failed: (bql_locked())`), so it becomes no-ops."""
    image = file.read_bytes()
    # A firmware section: its size and type, the GUID of LZMA, four more bytes, and the stream.
    guid_index = image.index(uuid.UUID("ee4e5898-3914-4259-9d6e-dc7bd79403cf").bytes_le, 0, 4096)
    start = guid_index + 20
    end = guid_index - 4 + int.from_bytes(image[guid_index - 4 : guid_index - 1], "little")
    drivers = lzma.decompress(image[start:end], lzma.FORMAT_ALONE)
    pop_rax, write_cr8 = b"\x58", b"\x44\x0f\x22\xc0"
    assert pop_rax + write_cr8 in drivers, "this OVMF may not need the change"
    drivers = drivers.replace(pop_rax + write_cr8, pop_rax + b"\x90" * len(write_cr8))
    packed = lzma.compress(drivers, lzma.FORMAT_ALONE, preset=7 | lzma.PRESET_EXTREME)
    # The firmware needs the unpacked size, which Python leaves open.
    packed = packed[:5] + len(drivers).to_bytes(8, "little") + packed[13:]
    assert len(packed) <= end - start, "the changed firmware does not fit"
    return image[:start] + packed.ljust(end - start, b"\0") + image[end:]


def add_first_generation(tree: Tree, system: "System") -> None:
    tree.add_link("/nix/var/nix/profiles/system", "system-1-link")
    tree.add_link("/nix/var/nix/profiles/system-1-link", system.path)
    tree.add_file("/etc/nix/nix.conf", "build-users-group =\nsubstituters =\n")

    # For `nix-store --load-db`. Every system needs all that is no system.
    paths = sorted({"/".join(it.split("/")[:4]) for it in tree.entries if "/nix/store/" in it})
    shared = [path for path in paths if "-nixos-system-" not in path]
    lines = []
    for path in paths:
        references = [] if path in shared else shared
        lines += [path, "1" * 64, "1", "", str(len(references)), *references]
    tree.add_file("/nix/registration", "\n".join(lines) + "\n")


def run(*command: str | Path, text: str = "") -> None:
    subprocess.run(command, input=text.encode(), stdout=subprocess.PIPE, check=True)


def fill_esp(partition: str | Path, files: dict[str, bytes]) -> None:
    """With the files, and systemd-boot unless they have a loader."""
    loader = debian.read(
        "/usr/lib/systemd/boot/efi/systemd-bootx64.efi", debian.CACHE / "loader.tar"
    )
    version = re.search(rb"LoaderInfo: systemd-boot (\d+)", loader)
    assert version and int(version[1]) >= 260, "the locked NixOS needs systemd-boot 260 or later"
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in ({LOADER: loader} | files).items():
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).write_bytes(content)
        run("mcopy", "-i", partition, "-s", *Path(scratch).iterdir(), "::")


def write_boot_disk(disk: Path, files: dict[str, bytes]) -> None:
    run("truncate", f"--size={2 * ESP_START_MIB + ESP_SIZE_MIB}M", disk)
    run("sfdisk", disk, text=f"label: gpt\n{ESP_START_MIB}M,{ESP_SIZE_MIB}M,uefi\n")
    partition = f"{disk}@@{ESP_START_MIB}M"
    run("mformat", "-i", partition, "-F", "-T", str(ESP_SIZE_MIB * 2048))
    fill_esp(partition, files)


def write_boot_disc(iso: Path, files: dict[str, bytes]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        # El Torito can describe up to 32 MiB.
        run("mformat", "-i", Path(scratch, "esp"), "-C", "-T", str(31 * 2048))
        fill_esp(Path(scratch, "esp"), files)
        run("xorrisofs", "-quiet", "-e", "esp", "-no-emul-boot", "-o", iso, scratch)


def write_esp(folder: Path, system: "System") -> list[str]:
    """Takes the kernel and initrd in `folder`, and returns the QEMU arguments that boot them."""
    tries = system.boot_loader["bootCounting"]["tries"]
    menu = boot_menu.menu(system.boot_entry(), tries, "1970-01-01", machine_id=None)
    files = {name: text.encode() for name, text in menu.items()} | {
        boot_menu.esp_path(system.kernel): (folder / "kernel").read_bytes(),
        boot_menu.esp_path(system.initrd): (folder / "initrd").read_bytes(),
    }
    others = {name: text.encode() for name, text in system.other_boot_files.items()}
    write_boot_disk(folder / "esp.img", files | others)
    shutil.copy(VARIABLES, folder / "efi-variables")
    return [
        *("-drive", f"if=pflash,format=raw,readonly=on,file={CODE}"),
        *("-drive", "if=pflash,format=raw,file=efi-variables"),
        *("-drive", "id=esp,if=none,format=raw,file=esp.img"),
        *("-device", "virtio-blk-pci,drive=esp,bootindex=0"),
    ]
