"""The part of the NixOS test driver's machine API that the scenarios use."""

import base64
import json
import shlex
import socket
import subprocess
import time
from pathlib import Path

HARDWARE = Path(__file__).resolve().parents[2] / "checks/hosts/testbench/qemu.json"
# The driver's default. No test gates on time; this only ends one that hangs.
PATIENCE_S = 900
LIFETIME_S = 1800


class MachineError(Exception):
    pass


class Machine:
    def __init__(self, folder: Path, boot_arguments: list[str], console_log: Path) -> None:
        self.state_dir = folder
        self.boot_arguments = boot_arguments
        self.console_log = console_log
        self.qemu: subprocess.Popen[bytes] | None = None
        self.shell = socket.socket(socket.AF_UNIX)
        self.unread = b""
        self.is_connected = False
        self.lifetime_s = LIFETIME_S

    def start(self) -> None:
        if self.qemu is not None:
            return
        self.shell.close()
        self.shell, theirs = socket.socketpair()
        command = [
            *("timeout", str(self.lifetime_s), "qemu-system-x86_64"),
            *(word for option in json.loads(HARDWARE.read_text()) for word in option),
            *("-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot"),
            *("-chardev", f"socket,id=shell,fd={theirs.fileno()}"),
            *("-device", "virtio-serial", "-device", "virtconsole,chardev=shell"),
            *("-monitor", "unix:monitor.sock,server=on,wait=off"),
            *self.boot_arguments,
        ]
        with theirs, self.console_log.open("ab") as log:
            self.qemu = subprocess.Popen(
                command,
                cwd=self.state_dir,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
            )
        self.unread, self.is_connected = b"", False

    def crash(self) -> None:
        """A power cut: the plant gets no notice."""
        if self.qemu is not None:
            self.qemu.terminate()
            self.qemu.wait()
            self.qemu = None

    def send_monitor_command(self, command: str) -> None:
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.settimeout(PATIENCE_S)
            monitor.connect(str(self.state_dir / "monitor.sock"))
            monitor.sendall(f"{command}\n".encode())
            said = b""
            while said.count(b"(qemu) ") < 2 and (more := monitor.recv(1 << 16)):
                said += more

    def wait_for_shutdown(self) -> None:
        """QEMU also ends when the plant reboots."""
        if self.qemu is not None:
            if (status := self.qemu.wait(PATIENCE_S)) != 0:
                raise MachineError(f"QEMU ended with status {status}")
            self.qemu = None

    def _line_starting(self, word: str, timeout: int | None) -> list[str]:
        self.shell.settimeout(timeout)
        while True:
            line, newline, rest = self.unread.partition(b"\n")
            if newline:
                self.unread = rest
                if (words := line.decode(errors="replace").split())[:1] == [word]:
                    return words[1:]
            elif received := self.shell.recv(1 << 16):
                self.unread += received
            else:
                raise MachineError("the plant PC went down")

    def execute(self, command: str, timeout: int | None = PATIENCE_S) -> tuple[int, str]:
        self.start()
        if not self.is_connected:
            self._line_starting("ready", PATIENCE_S)
            self.shell.sendall(b"\n")
            self.is_connected = True
        self.shell.sendall(base64.b64encode(command.encode()) + b"\n")
        status, *output = self._line_starting("done", timeout)
        return int(status), base64.b64decode("".join(output)).decode(errors="replace")

    def succeed(self, command: str) -> str:
        status, output = self.execute(command)
        if status != 0:
            raise MachineError(f"`{command}` failed with status {status}:\n{output}")
        return output

    def fail(self, command: str) -> str:
        status, output = self.execute(command)
        if status == 0:
            raise MachineError(f"`{command}` succeeded, and should not have:\n{output}")
        return output

    def wait_until_succeeds(self, command: str, timeout: int = PATIENCE_S) -> str:
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            status, output = self.execute(command)
            if status == 0:
                return output
            time.sleep(2)
        return self.succeed(command)

    def wait_for_unit(self, unit: str) -> None:
        query = f"systemctl is-active {shlex.quote(unit)}"
        state = self.wait_until_succeeds(f"({query} || true) | grep -xE 'active|failed'")
        if state.strip() == "failed":
            raise MachineError(f"{unit} failed")
