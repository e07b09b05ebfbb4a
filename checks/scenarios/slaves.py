# Simulated EtherCAT slaves: a line of terminals, each with eight outputs that its eight inputs
# echo. They have a clock, but no mailbox and no watchdog. contract/test_slaves.py holds them
# against foreign masters.
import contextlib
import functools
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

ETHER_TYPE = b"\x88\xa4"
VENDOR_ID, PRODUCT_CODE = 0x74616B74, 1
OUTPUTS, INPUTS = 0x1000, 0x1100
INIT, PREOP, SAFEOP, OP = 1, 2, 4, 8
# By a datagram's command: whom it addresses, whether it reads, and whether it writes.
COMMANDS = {
    3 * row + column + 1: (addressing, column != 1, column != 0)
    for row, addressing in enumerate(("position", "station", "all", "logical"))
    for column in range(3)
} | {13: ("position", True, False), 14: ("station", True, False)}
# Of these two, every slave but the addressed one writes.
READ_AND_SPREAD = (13, 14)


@functools.cache
def eeprom() -> bytes:
    def category(kind: int, body: bytes) -> bytes:
        body += bytes(len(body) % 2)
        return struct.pack("<HH", kind, len(body) // 2) + body

    def process_data(number: int, manager: int, index: int) -> bytes:
        bits = (struct.pack("<HBBBBH", index, bit, 0, 1, 1, 0) for bit in range(1, 9))
        return struct.pack("<HBBBBH", number, 8, manager, 0, 0, 0) + b"".join(bits)

    def manager(address: int, control: int, use: int) -> bytes:
        return struct.pack("<HHBBBB", address, 1, control, 0, 1, use)

    identity = bytes(16) + struct.pack("<IIII", VENDOR_ID, PRODUCT_CODE, 1, 0)
    parts = (
        identity.ljust(0x7C, b"\0") + struct.pack("<HH", 15, 1),
        category(10, b"\x01\x04echo"),
        category(30, b"\0\0\x01\x01".ljust(32, b"\0")),
        category(40, b"\x01\x02"),
        category(41, manager(OUTPUTS, 0x64, 3) + manager(INPUTS, 0x20, 4)),
        category(50, process_data(0x1A00, 1, 0x6000)),
        category(51, process_data(0x1600, 0, 0x7000)),
    )
    return b"".join(parts).ljust(2048, b"\xff")


class Slave:
    def __init__(self) -> None:
        self.memory = bytearray(1 << 16)
        # Its type, eight FMMUs and sync managers, two ports, and a 64-bit clock.
        self.put(0, "BxxxBBBBH", 0x11, 8, 8, 8, 0x0F, 0x0C)
        self.put(0x130, "B", INIT)
        self.is_last = False
        # What each frame has set its outputs to while it was operational.
        self.outputs: list[int] = []

    def get(self, address: int, layout: str) -> tuple[int, ...]:
        return struct.unpack_from(f"<{layout}", self.memory, address)

    def put(self, address: int, layout: str, *values: int) -> None:
        struct.pack_into(f"<{layout}", self.memory, address, *values)

    def read(self, address: int, length: int) -> bytes:
        self.put(0x110, "H", 0x5611 if self.is_last else 0x5A31)
        self.put(0x910, "Q", (time.monotonic_ns() + self.get(0x920, "Q")[0]) % (1 << 64))
        return bytes(self.memory[address : address + length])

    def write(self, address: int, data: bytes) -> None:
        self.memory[address : address + len(data)] = data
        written, state = range(address, address + len(data)), self.memory[0x130] & 0xF
        if 0x120 in written:
            wanted = self.memory[0x120] & 0xF
            # A step up skips no state.
            self.put(0x130, "B", wanted if 0 < wanted <= 2 * state else state | 0x10)
        if 0x503 in written:
            (word,) = self.get(0x504, "H")
            self.memory[0x508:0x50C] = eeprom()[2 * word :][:4].ljust(4, b"\xff")
            self.put(0x502, "H", 0)
        if 0x900 in written:
            now_ns = time.monotonic_ns()
            self.put(0x900, "II", now_ns % (1 << 32), now_ns % (1 << 32))
            self.put(0x918, "Q", now_ns)
        if OUTPUTS in written and state == OP:
            self.outputs.append(self.memory[OUTPUTS])
            self.memory[INPUTS] = self.memory[OUTPUTS]

    def map(self, start: int, data: memoryview, reads: bool, writes: bool) -> int:
        """Through its FMMUs, which take whole bytes. Returns what it adds to the counter."""
        counted, incoming = set(), bytes(data)
        for entry in range(0x600, 0x680, 16):
            logical, length, physical, use, is_on = self.get(entry, "IHxxHxBB")
            first, end = max(logical, start), min(logical + length, start + len(data))
            if not is_on or first >= end or self.memory[0x130] & 0xF < SAFEOP:
                continue
            part, address = slice(first - start, end - start), physical + first - logical
            if use & 1 and reads:
                data[part] = self.read(address, end - first)
                counted.add(1)
            if use & 2 and writes:
                self.write(address, incoming[part])
                counted.add(2 if reads else 1)
        return sum(counted)

    def take(self, datagram: memoryview) -> None:
        command, slave, address = struct.unpack_from("<BxHH", datagram)
        addressing, reads, writes = COMMANDS.get(command, ("none", False, False))
        data, count = datagram[10:-2], 0
        own = {"position": 0, "station": self.get(0x10, "H")[0], "all": slave}.get(addressing)
        if addressing == "logical":
            count = self.map(address << 16 | slave, data, reads, writes)
        elif slave == own:
            incoming = bytes(data)
            if reads:
                found = self.read(address, len(data))
                merged = bytes(a | b for a, b in zip(found, incoming, strict=True))
                data[:] = merged if addressing == "all" else found
            if writes:
                self.write(address, incoming)
            count = 3 if reads and writes else 1
        elif command in READ_AND_SPREAD:
            self.write(address, bytes(data))
            count = 1
        if addressing in ("position", "all"):
            struct.pack_into("<H", datagram, 2, (slave + 1) % (1 << 16))
        datagram[-2:] = struct.pack("<H", int.from_bytes(datagram[-2:], "little") + count)


def datagrams(frame: bytearray) -> Iterator[memoryview]:
    start, has_more = 16, True
    while has_more:
        (length,) = struct.unpack_from("<H", frame, start + 6)
        end, has_more = start + 12 + (length & 0x7FF), length >> 15
        yield memoryview(frame)[start:end]
        start = end


class Line:
    def __init__(self, count: int) -> None:
        self.slaves = [Slave() for _ in range(count)]
        # The line is cut behind so many.
        self.reach = count
        # Every frame that has come, of any kind.
        self.capture: list[bytes] = []
        # Is asked about each EtherCAT frame.
        self.loses: Callable[[], bool] = lambda: False

    def answer(self, sent: bytes) -> bytes:
        """The frame that comes back. It is empty if none does."""
        self.capture.append(sent)
        if sent[12:14] != ETHER_TYPE or self.loses():
            return b""
        frame, reached = bytearray(sent), self.slaves[: self.reach]
        for slave in reached:
            slave.is_last = slave is reached[-1]
            for datagram in datagrams(frame):
                slave.take(datagram)
        # The first slave marks the source address as a local one.
        frame[6] |= 2
        return bytes(frame)

    def plug_into(self, state_folder: Path) -> None:
        """Answers behind the emulated card's cable, across the plant PC's power cuts."""

        def serve() -> None:
            while True:
                with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as cable:
                    cable.connect(str(state_folder / "slaves.sock"))
                    while head := cable.recv(4, socket.MSG_WAITALL):
                        frame = cable.recv(int.from_bytes(head), socket.MSG_WAITALL)
                        if back := self.answer(frame):
                            cable.sendall(len(back).to_bytes(4) + back)
                time.sleep(0.2)

        threading.Thread(target=serve, daemon=True).start()
