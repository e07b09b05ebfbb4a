# What every scenario starts with. The NixOS test driver and the rig both provide
# `machine` and `subtest`, and run this file and a scenario in one namespace.
import contextlib
import json
import re
import shlex
import uuid

FIRST_GUEST_UID = 0x70000000


def takt(arguments, status=0):
    found, output = machine.execute(f"takt {arguments} --json")
    if found != status:
        # An audit prints hundreds of lines, and a log may keep only the last.
        unmet = re.findall(r'"id": "([^"]*)",\s*"status": "(?:fail|unknown)"', output)
        raise AssertionError(
            f"{output}\ntakt {arguments} gave status {found}, not {status} {unmet}"
        )
    return json.loads(output)


def read(path):
    return machine.succeed(f"cat {path}").strip()


def read_journal(selection):
    # journalctl skips a file that grows or rotates just as it is opened, and still ends with
    # status 0 (systemd issues 40053 and 41992). That would pass any check for a line's absence.
    for _ in range(5):
        text = machine.succeed(f"journalctl --sync; journalctl --all {selection} 2>&1")
        if "/system.journal is truncated" not in text:
            return text
    raise AssertionError(text)


def unacceptable_findings():
    findings = takt("audit", status=1)["findings"]
    return {it["id"]: it for it in findings if it["status"] not in ("pass", "not_applicable")}


def wait_for_guest(guest="plc"):
    machine.wait_until_succeeds(f"takt guest status {guest} 2>&1")


def boot():
    with subtest("The host boots and starts its guest"):
        machine.wait_for_unit("takt-apply.service")
        machine.wait_for_unit("microvm@plc.service")
    with subtest("The guest boots and its agent answers"):
        wait_for_guest()


def qemu_pid(guest="plc"):
    return int(machine.succeed(f"systemctl show --property MainPID --value microvm@{guest}"))


def vcpu_tid():
    return int(
        machine.succeed(f"grep -l '^CPU 0/KVM' /proc/{qemu_pid()}/task/*/comm").split("/")[4]
    )


def finding(identifier):
    findings = json.loads(machine.execute("takt audit --json")[1])["findings"]
    (found,) = (it for it in findings if it["id"] == identifier)
    return found


def eventually(question):
    """Asks until the answer is true, and returns it."""
    for _ in range(300):
        if answer := question():
            return answer
        machine.succeed("sleep 1")
    raise AssertionError("it never happened")


def type_in(guest, line):
    machine.succeed(f"printf '%s\\n' {shlex.quote(line)} | takt console {guest}")


def wait_for_shell(guest):
    """A getty starts after the agent, and throws away what was typed before."""
    wait_for_guest(guest)
    machine.wait_until_succeeds(f"echo 'echo rea\\dy' | takt console {guest} | grep ready")


def in_guest(guest, command):
    """Runs a command in the shell on the guest's console, and returns its lines of output."""
    mark = uuid.uuid4().hex[:8]
    # The quotes keep the echo of the line from matching.
    type_in(guest, f"echo begin''{mark}; {command}; echo end''{mark} $?")
    machine.wait_until_succeeds(f"takt console {guest} --log | grep 'end{mark} [0-9]'", timeout=300)
    log = machine.succeed(f"takt console {guest} --log")
    output, status = log.split(f"begin{mark}\n")[1].split(f"end{mark} ")
    assert status.split()[0] == "0", output
    # Each line of the log begins with its time.
    return [line.split(" ", 1)[1] for line in output.splitlines()[:-1]]


@contextlib.contextmanager
def redeclared(guest, **changes):
    """Changes the active plan for a while, which saves a boot for each wrong declaration."""
    plan = json.loads(read("/run/takt/plan.json"))
    plan["guests"][guest].update(changes)
    machine.succeed(f"printf %s {shlex.quote(json.dumps(plan))} > /run/takt/changed.json")
    machine.succeed("cd /run/takt; cp plan.json original.json; mv changed.json plan.json")
    try:
        yield
    finally:
        machine.succeed("cd /run/takt; mv original.json plan.json")


def address_under(class_entry):
    return re.findall(r"0000:[0-9a-f:.]+", machine.succeed(f"readlink -f {class_entry}"))[-1]


def driver_of(address):
    return machine.succeed(f"basename $(readlink /sys/bus/pci/devices/{address}/driver)").strip()


def refusal_of(address, card_id=None):
    """What takt says when plc, which must be down, is to have that card. No driver may change."""
    folder = f"/sys/bus/pci/devices/{address}"
    card_id = card_id or ":".join(read(f"{folder}/{it}")[2:] for it in ("vendor", "device"))
    drivers = "readlink /sys/bus/pci/devices/*/driver"
    before = machine.succeed(drivers)
    with redeclared("plc", pci=[{"address": address, "id": card_id}]):
        message = machine.fail("takt guest prepare plc 2>&1")
    assert machine.succeed(drivers) == before
    return message


def card_of(guest):
    (card,) = (it for it in takt(f"guest status {guest}")["pci"] if it["id"] == "8086:10d3")
    return card


def wait_for_interrupts(guest):
    """The driver makes the card interrupt every two seconds."""
    before = card_of(guest)["interrupts"]
    eventually(lambda: card_of(guest)["interrupts"] > before)


def host_counts_of_card_interrupts(cpu):
    rows = machine.succeed("grep vfio-msix /proc/interrupts").splitlines()
    return sum(int(row.split()[1 + cpu]) for row in rows)


def expect_refused_start(reason):
    machine.wait_until_succeeds(f"journalctl -u microvm@plc | grep {shlex.quote(reason)}")
    assert reason in finding("guest.plc.running")["found"]
    machine.fail("ls /sys/bus/pci/drivers/vfio-pci/0000:01:00.0")
