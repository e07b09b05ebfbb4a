"""Takes the slaves on fieldbus0 to OP with a master, writes a byte to each, and prints the echoes.
Usage: foreign_masters.py soem|kickcat"""

import importlib
import json
import sys
from datetime import timedelta

PORT = "fieldbus0"
# The masters expect an answer within 2 ms, which a busy machine does not give.
PATIENCE_US = 2_000_000
BYTES = [b"\x11", b"\x22", b"\x84"]


def with_soem() -> list[bytes]:
    pysoem = importlib.import_module("pysoem")
    for timeout in ("ret", "safe", "eeprom"):
        setattr(pysoem.settings.timeouts, timeout, PATIENCE_US)
    master = pysoem.Master()
    master.open(PORT)
    master.config_init()
    master.config_map()
    assert master.config_dc(), "it found no clock"
    master.state = pysoem.OP_STATE
    master.write_state()
    assert master.state_check(pysoem.OP_STATE, PATIENCE_US) == pysoem.OP_STATE
    for slave, byte in zip(master.slaves, BYTES, strict=True):
        slave.output = byte
    for _ in range(3):
        master.send_processdata()
        assert master.receive_processdata(PATIENCE_US) == master.expected_wkc == 9
    return [slave.input for slave in master.slaves]


def with_kickcat() -> list[bytes]:
    kickcat, patience = importlib.import_module("kickcat"), timedelta(microseconds=PATIENCE_US)
    link = kickcat.create_link(PORT, "")
    # It sleeps for a share of this before it looks for each answer.
    link.set_timeout(patience / 10)
    bus = kickcat.Bus(link)
    bus.init(timedelta(milliseconds=100))
    bus.create_mapping()
    for state in (kickcat.State.SAFE_OP, kickcat.State.OPERATIONAL):
        bus.request_state(state)
        bus.wait_for_state(state, patience)
    for slave, byte in zip(bus.slaves(), BYTES, strict=True):
        slave.set_output_bytes(byte)
    for _ in range(3):
        bus.process_data()
    return [slave.input_data for slave in bus.slaves()]


if __name__ == "__main__":
    echoes = {"soem": with_soem, "kickcat": with_kickcat}[sys.argv[1]]()
    print("\n" + json.dumps([list(it) for it in echoes]))
