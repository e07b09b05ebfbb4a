"""What a guest's units name beyond Busybox: our C programs, and Debian's kernel modules."""

import re
import subprocess
import tempfile
from pathlib import Path

from . import debian
from .archive import Tree

ROOT = Path(__file__).resolve().parents[2]
# Each program's sources.
C_PROGRAMS = {
    "takt-blink": ["guests/blink/src/*.c", "checks/rig/igh/master.c"],
    "takt-doorbell": ["pkgs/takt-doorbell/responder.c"],
    "takt-robot": ["pkgs/takt-robot/*.c"],
    "testbench-cycle": ["checks/hosts/guest/cycle.c"],
    "testbench-echo": ["pkgs/takt/tests/channel/echo.c"],
}
HEADERS = ["pkgs/takt/include", "checks/rig/igh", "guests/blink/src"]


def compile_c(patterns: list[str], program: Path) -> None:
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-pthread", "-D_GNU_SOURCE="]
    flags += [f"-I{ROOT / it}" for it in HEADERS]
    sources = sorted(file for it in patterns for file in ROOT.glob(it))
    subprocess.run(["gcc", *flags, *sources, "-o", program, "-lm"], check=True)


def add_compiled(tree: Tree, name: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch, name)
        compile_c(C_PROGRAMS[name], program)
        tree.add_program(f"/bin/{name}", program)


def add_those_named(tree: Tree, units: str) -> None:
    for name in C_PROGRAMS:
        if name in units:
            add_compiled(tree, name)
    modules = [it.replace("-", "_") for it in re.findall(r"/bin/modprobe ([\w-]+)", units)]
    if modules:
        for path, module in debian.unpacked_modules(modules).items():
            tree.add_file(path.removeprefix("/usr").removesuffix(".xz"), module)
