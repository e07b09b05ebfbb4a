"""Simulated slaves behind a port named fieldbus0, in a network namespace of its own."""

import fcntl
import os
import select
import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scenarios.slaves import Line

PORT = "fieldbus0"
# From linux/if_tun.h and linux/sockios.h.
TUNSETIFF, TAP_WITHOUT_HEADER = 0x400454CA, 0x1002
SIOCSIFFLAGS, UP = 0x8914, 1


def request(flags: int) -> bytes:
    return struct.pack("16sH22x", PORT.encode(), flags)


@contextmanager
def plugged_in(line: Line) -> Iterator[None]:
    """Meanwhile this thread, and each process that it starts, sees no other network."""
    with Path("/proc/thread-self/ns/net").open() as outside:
        os.unshare(os.CLONE_NEWNET)
        try:
            with open("/dev/net/tun", "r+b", buffering=0) as tap, socket.socket() as any_socket:
                fcntl.ioctl(tap, TUNSETIFF, request(TAP_WITHOUT_HEADER))
                fcntl.ioctl(any_socket, SIOCSIFFLAGS, request(UP))
                with serving(line, tap.fileno()):
                    yield
        finally:
            os.setns(outside, os.CLONE_NEWNET)


@contextmanager
def serving(line: Line, tap: int) -> Iterator[None]:
    has_ended = threading.Event()

    def serve() -> None:
        while not has_ended.is_set():
            if select.select([tap], [], [], 0.1)[0] and (back := line.answer(os.read(tap, 2048))):
                os.write(tap, back)

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()
