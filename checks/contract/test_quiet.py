"""What only real NixOS would show, held by the goldens."""

import configparser
import json
import re

from eval.flake import CHECKOUT
from eval.golden_files import read_all

FILES = {f"{host}/{it}": files[it] for host, files in read_all().items() for it in files}
AGENT = "/units/takt-agent.service"
REAL_TIME_GUESTS = [it.removesuffix(AGENT) for it in FILES if it.endswith(AGENT)]


def network(name):
    parser = configparser.ConfigParser()
    parser.read_string(FILES[f"{name}.network"])
    return parser


def test_no_real_time_guest_animates_its_console_or_has_a_timer_of_nixos():
    assert "plantpc/guests/plc" in REAL_TIME_GUESTS
    for guest in REAL_TIME_GUESTS:
        assert " systemd.show_status=error " in FILES[f"{guest}/qemu-arguments"], guest
        assert FILES[f"{guest}/timers"] == "", guest


def test_a_fieldbus_port_is_found_and_gets_no_address():
    assert "host=0000:03:00.0,acpi-index=1\n" in FILES["plantpc/guests/plc/qemu-arguments"]
    port = network("plantpc/guests/plc/network/05-takt-fieldbus")
    assert port["Match"]["Name"] == "fieldbus0" and port["Link"]["ARP"] == "false"
    assert port["Network"]["LinkLocalAddressing"] == "no" and "DHCP" not in port["Network"]


def test_any_other_card_is_left_as_an_ordinary_port():
    guest = "variants/nixos-guest/guests/plc"
    assert "vfio-pci,host=0000:01:00.0\n" in FILES[f"{guest}/qemu-arguments"]
    assert not [it for it in FILES if it.startswith(f"{guest}/network/")]


def test_an_older_takt_can_read_the_plan_of_a_fieldbus_card():
    (card,) = json.loads(FILES["plantpc/plan.json"])["guests"]["plc"]["pci"]
    assert card.keys() == {"address", "id"}


def test_a_guests_bridge_is_brought_up_with_no_address():
    bridge = network("variants/nixos-guest/network/zz-takt-bridges")
    assert (bridge["Match"]["Name"], bridge["Network"]["LinkLocalAddressing"]) == ("br0", "no")


def test_the_test_machine_allows_for_emulation():
    assert "no_timer_check" in FILES["testbench/kernel-parameters"].split()
    assert "default_device_timeout_sec=1800" in FILES["testbench/guests/plc/qemu-arguments"]
    hardware = json.loads((CHECKOUT / "checks/hosts/testbench/qemu.json").read_text())
    assert ["-global", "virtio-blk-device.num-queues=1"] in hardware


def test_the_manual_puts_each_new_flake_under_git():
    """Or ./result enters the flake's source."""
    pages = "".join(it.read_text() for it in CHECKOUT.glob("docs/*.md"))
    next_lines = re.findall(r"(?m)^nix flake init .*\n(.*)", pages)
    assert next_lines and all(it.startswith("git init && git add .") for it in next_lines)


def test_the_gates_deadline_allows_for_the_benchmark_of_a_bus():
    def deadline_s(host):
        timer = FILES[f"{host}/units/takt-gate-deadline.timer"]
        return int(re.findall(r"On\w+Sec=(\d+)", timer)[0])

    assert deadline_s("buses/good") == deadline_s("generations/good") + 4 + 120
