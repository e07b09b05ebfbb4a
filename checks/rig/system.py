"""A host's goldens as a system in the plant's store, with Debian's programs for nixpkgs'."""

import hashlib
import json
import re
import shlex
from pathlib import Path
from typing import Any

from eval import golden_files

from . import boot_menu, debian, hmi_image, programs, uefi, vendor_image
from .archive import Tree

EXTRA_HARDWARE = Path(__file__).resolve().parents[1] / "hosts/testbench/hardware"
SHARE_MODULES = ["9p", "9pnet_virtio"]
GUEST_MODULES = ["virtio_pci", "vmw_vsock_virtio_transport", "e1000e"]
# Debian's VFIO lacks the no-IOMMU mode of nixpkgs', so a guest with a doorbell gets an IOMMU.
GUEST_IOMMU = ["-device", "intel-iommu,intremap=off,caching-mode=on"]
IOMMU_MODULES = ["vfio_iommu_type1"]
GUEST_PROGRAMS = ["chrt", "cyclictest", "oslat", "perl", "prlimit", "rtla", "trace-cmd"]
ON_PATH = {"systemd": ["journalctl", "systemctl"], "coreutils": ["cp", "du"]}
RIG_PARAMETERS = ["console=ttyS0", "net.ifnames=0", "systemd.show_status=error"]


def store_hash(text: str) -> str:
    """Thirty-two characters of Nix's alphabet, which has no e."""
    return hashlib.sha256(text.encode()).hexdigest()[:32].replace("e", "z")


COMMON_HASH = store_hash("")


def under(folder: str, golden: dict[str, str]) -> dict[str, str]:
    return {
        name.removeprefix(folder): text for name, text in golden.items() if name.startswith(folder)
    }


def link_programs(tree: Tree, texts: list[str], folder: str) -> None:
    for path in set(re.findall(r"/nix/store/[\w.+-]+/bin/[\w.-]+", "\n".join(texts))):
        if path not in tree.entries:
            tree.add_link(path, f"{folder}/{Path(path).name}")
    # The programs that takt finds through a unit's PATH. The first link brings all of Debian's.
    for iproute in set(re.findall(r"/nix/store/\w+-iproute2-[\d.]+/bin", "\n".join(texts))):
        tree.add_link(iproute, folder)
    for package, names in ON_PATH.items():
        for path in set(re.findall(rf"/nix/store/\w+-{package}-[\d.]+/bin", "\n".join(texts))):
            for name in names:
                tree.add_link(f"{path}/{name}", f"{folder}/{name}")


def has_doorbell(golden: dict[str, str]) -> bool:
    return "units/takt-doorbell.service" in golden


def guest_initramfs(golden: dict[str, str], takt: Path) -> bytes:
    has_shares = "-fsdev" in golden["qemu-arguments"]
    modules = GUEST_MODULES + SHARE_MODULES * has_shares + IOMMU_MODULES * has_doorbell(golden)
    modules += ["i6300esb"] * ("i6300esb" in golden["qemu-arguments"])
    modules += ["virtio_net"] * ("virtio-net" in golden["qemu-arguments"])
    modules += ["virtio_blk"] * ("drive=vdb" in golden["qemu-arguments"])
    follows_host = "units/takt-clock.service" in golden
    tree = debian.initramfs("guest-init", modules + ["ptp_kvm"] * follows_host)
    if follows_host:
        tree.add_program("/bin/chronyd", Path("/usr/sbin/chronyd"))
        tree.add_file("/etc/passwd", "root:x:0:0::/:/bin/sh\n")
    for name in ("journalctl", "systemctl", "systemd-cat", "systemd-coredump"):
        tree.add_file(f"/bin/{name}", (debian.FILES / "guest-systemd").read_text(), 0o755)
    tree.add_program("/bin/takt", takt.with_name("takt-agent"))
    for program in GUEST_PROGRAMS:
        tree.add_program(f"/bin/{program}", Path("/usr/bin", program))
    units = under("units/", golden)
    for name, text in units.items():
        # The rig's stand-in for IgH has no kernel module to load.
        tree.add_file(f"/units/{name}", text.replace(" ethercat start-generic ", " ethercat tune "))
    programs.add_those_named(tree, "\n".join(units.values()))
    tree.add_file("/unit-links", golden["unit-links"])
    link_programs(tree, list(units.values()), "/bin")
    return tree.to_initramfs()


def add_nixos_guest(tree: Tree, golden: dict[str, str], initrd: str, takt: Path) -> list[str]:
    """QEMU's arguments are the golden ones, but for the initrd, which differs between guests."""
    arguments = golden["qemu-arguments"].splitlines()
    tree.add_file(arguments[arguments.index("-kernel") + 1], debian.read("/boot/vmlinuz-"))
    arguments[arguments.index("-initrd") + 1] = initrd
    tree.add_file(initrd, guest_initramfs(golden, takt))
    if has_doorbell(golden):
        arguments[1:1] = GUEST_IOMMU
        arguments[arguments.index("-append") + 1] += " intel_iommu=on iommu=pt"
    for store_disk in re.findall(r"file=(/nix/store/[^,]+)", golden["qemu-arguments"]):
        tree.add_file(store_disk, bytes(4096))
    return arguments


def add_firmware(tree: Tree, guest: dict[str, Any], arguments: list[str]) -> list[str]:
    """In the goldens nixpkgs' two builds of OVMF have one path, so one gets another here."""
    is_secure = "smm=on" in " ".join(arguments)
    for file in guest["first_start_files"]:
        if (file.get("seed") or "").startswith("/nix/store/") and "/OVMF_VARS." in file["seed"]:
            variables = uefi.SECURE_VARIABLES if is_secure else uefi.VARIABLES
            tree.add_file(file["seed"], variables.read_bytes(), 0o444)
    for file in guest["needed_files"]:
        if (path := file["path"]).endswith("/OVMF_CODE.fd"):
            file["path"] += ".secure" * is_secure
            code = uefi.code_for_nested_guests(uefi.SECURE_CODE if is_secure else uefi.CODE)
            tree.add_file(file["path"], code, 0o444)
            arguments = [it.replace(path, file["path"]) for it in arguments]
    return arguments


def add_runner(tree: Tree, golden: dict[str, str], guest: dict[str, Any], takt: Path) -> None:
    if guest["flavor"] == "image":
        arguments = golden["qemu-arguments"].splitlines()
        declared = json.dumps(guest)
        if vendor_image.FOLDER in declared and vendor_image.FOLDER not in tree.entries:
            vendor_image.add_to(tree, takt)
        if hmi_image.FOLDER in declared and hmi_image.FOLDER not in tree.entries:
            hmi_image.add_to(tree)
        arguments = add_firmware(tree, guest, arguments)
    else:
        arguments = add_nixos_guest(tree, golden, f"{guest['user_space'][0]}/initrd", takt)
    # microvm.nix would make them, and format them too.
    volumes = re.findall(r"id=vd.,format=raw,file=([^,]+)", golden["qemu-arguments"])
    making = "".join(f"truncate --size 16M {it}\n" for it in volumes)
    script = f"#!/bin/sh\n{making}exec {shlex.join(arguments)}\n"
    tree.add_file(f"{guest['runner']}/bin/microvm-run", script, 0o755)


class System:
    def __init__(self, host: str) -> None:
        self.golden = {
            name: text.replace("/HASH-", f"/{COMMON_HASH}-")
            for name, text in golden_files.read(host).items()
        }
        boot = json.loads(self.golden["plan.json"])["boot"]
        self.kernel, self.initrd = f"{boot['kernel']}/bzImage", f"{boot['initrd']}/initrd"
        self.path = f"/nix/store/{store_hash(host)}-nixos-system-{Path(host).name}"
        self.boot_loader = json.loads(self.golden.get("boot-loader.json", "{}"))
        self.other_boot_files: dict[str, str] = {}
        extras = (EXTRA_HARDWARE / f"{it}.json" for it in Path(host).parts)
        options = [it for file in extras if file.exists() for it in json.loads(file.read_text())]
        self.hardware: list[str] = [word for option in options for word in option]
        parameters = self.golden["kernel-parameters"].split()
        self.command_line = " ".join([f"init={self.path}/init", *parameters, *RIG_PARAMETERS])

    def boot_entry(self) -> str:
        return boot_menu.entry_template(self.kernel, self.initrd, self.command_line)

    def add_to(self, tree: Tree, takt: Path) -> None:
        plan = json.loads(self.golden["plan.json"])
        links = self.golden["unit-links"].split()
        for name, guest in (plan["guests"] | plan.get("ordinary_guests", {})).items():
            golden = under(f"guests/{name}/", self.golden)
            # As in Nix, a runner's path changes with its content.
            guest["runner"] = guest["runner"].replace(COMMON_HASH, store_hash(repr(golden)))
            if "user_space" in guest:
                guest["user_space"] = [f"/nix/store/{store_hash(repr(golden))}-guest-initrd"]
            if guest["runner"] not in tree.entries:
                add_runner(tree, golden, guest, takt)
            if "--own-user" in self.golden[f"units/microvm@{name}.service.d/overrides.conf"]:
                tree.add_file(f"{guest['runner']}/bin/own-user", "")
            links.append(f"multi-user.target.wants/microvm@{name}.service")

        etc = f"{self.path}/etc"
        tree.add_file(f"{self.path}/init", "# Only named: the rig's initramfs starts systemd.\n")
        tree.add_file(f"{etc}/takt/plan.json", json.dumps(plan))
        tree.add_file(f"{etc}/sysctl.d/60-nixos.conf", self.golden["sysctls.conf"])
        tree.add_file(f"{etc}/tmpfiles.d/20-takt.conf", self.golden["tmpfiles.conf"])
        tree.add_file(f"{etc}/modules-load.d/nixos.conf", "\n".join(plan["boot"]["kernel_modules"]))
        for name, text in under("units/", self.golden).items():
            tree.add_file(f"{etc}/systemd/system/{name}", text)
        for link in links:
            tree.add_link(f"{etc}/systemd/system/{link}", f"../{Path(link).name}")
        link_programs(tree, list(self.golden.values()), "/usr/bin")
        if self.boot_loader:
            self._add_switching(tree)

    def _add_switching(self, tree: Tree) -> None:
        program = (debian.FILES / "switch-to-configuration").read_text()
        tree.add_file(f"{self.path}/bin/switch-to-configuration", program, 0o755)
        tries, limit = (
            self.boot_loader["bootCounting"]["tries"],
            self.boot_loader["configurationLimit"],
        )
        plan_file = f"/nix/store/{COMMON_HASH}-takt-plan.json"
        for name, text in {
            "boot-entry": self.boot_entry(),
            "loader.conf": boot_menu.LOADER_CONF,
            "tries-and-limit": f"{tries} {limit}\n",
            "boot-loader-hook": self.boot_loader["extraInstallCommands"],
            "pre-switch": self.golden["pre-switch"],
        }.items():
            own_plan = f"{self.path}/etc/takt/plan.json"
            tree.add_file(f"{self.path}/{name}", text.replace(plan_file, own_plan))
