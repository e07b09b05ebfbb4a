"""One emulated plant PC at a time, and progress while it works."""

import fcntl
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from . import image
from .debian import CACHE
from .machine import Machine, MachineError
from .system import System

CONSOLE_LOG = CACHE / "rig-console.log"
HEARTBEAT_S = 5
# The plant's disk goes with it, and a guest's hang leaves little in the host's journal.
EVIDENCE = {
    "The end of the plant's journal": "journalctl -b -n 60 --no-hostname",
    "Its last incident": "takt incidents $(ls -t /var/lib/takt/incidents | sed 's/.json$//;q')",
    "Its status": "takt status 2>&1",
}


@contextmanager
def step(title: str) -> Iterator[None]:
    """Prints the title, a dot every few seconds, and how it ended."""
    started, ended = time.monotonic(), threading.Event()

    def heartbeat() -> None:
        while not ended.wait(HEARTBEAT_S):
            print(".", end="", flush=True)

    print(f"  {title} ", end="", flush=True)
    threading.Thread(target=heartbeat, daemon=True).start()
    outcome = "FAILED"
    try:
        yield
        outcome = "ok"
    finally:
        ended.set()
        print(f" {outcome} ({time.monotonic() - started:.0f} s)", flush=True)


@contextmanager
def plant(*systems: System) -> Iterator[Machine]:
    with step("Compiling takt, which takes minutes the first time"):
        takt = image.build_takt()
    with (CACHE / "rig.lock").open("w") as lock, tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        with step("Building the emulated plant PC's disk"):
            fcntl.flock(lock, fcntl.LOCK_EX)
            boot_arguments = image.build(Path(scratch), list(systems), takt)
        CONSOLE_LOG.write_bytes(b"")
        machine = Machine(Path(scratch), boot_arguments, CONSOLE_LOG)
        try:
            yield machine
        except Exception:
            show_logs(machine)
            raise
        finally:
            machine.crash()


def show_logs(machine: Machine) -> None:
    console = CONSOLE_LOG.read_text(errors="replace").replace("\x1b", "").splitlines()
    print(f"The end of {CONSOLE_LOG}:", *console[-30:], sep="\n", file=sys.stderr)
    if machine.is_connected:
        with suppress(MachineError, OSError):
            for title, command in EVIDENCE.items():
                _, text = machine.execute(command, timeout=30)
                print(f"{title}:", text, sep="\n", file=sys.stderr)
