"""takt's remedies work with no network, or say that they do not."""

import re

from eval.flake import CHECKOUT
from eval.test_offline import OFFLINE_CHANGES


def test_each_option_that_takt_names_can_be_changed_offline_or_it_says_so():
    """The changes stand for all of takt.tuning."""
    offline = " ".join(OFFLINE_CHANGES.values()).replace("takt.guests.plc.", "takt.guests.NAME.")
    sources = "".join(it.read_text() for it in CHECKOUT.glob("pkgs/takt/**/src/**/*.rs"))
    string = r"""(?s)//[^\n]*|'\\?"'|r#"(.*?)"#|"((?:[^"\\]|\\.)*)\""""
    option = (
        r"(?<![\w.{])(?:takt\.(?:gate|guests|machine|metrics|stages|storage)"
        r"|boot\.(?:initrd|kernel[A-Z]\w+|loader)|environment\.system\w+|hardware\.cpu"
        r"|networking\.\w+|services\.\w+)(?:\.\w+)*"
    )
    named = {
        name
        for message in map("".join, re.findall(string, sources))
        if "build machine" not in message
        for name in re.findall(option, message.replace("{name}", "NAME"))
    }
    assert "takt.gate.watchdogSeconds" in named
    assert {name for name in named if name not in offline} == set()
