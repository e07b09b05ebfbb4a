"""The alert rules, against promtool and against the program."""

import re

from eval.flake import CHECKOUT, run
from eval.manual import pages

RULES = CHECKOUT / "modules/host/monitoring/alerts.yml"
CASES = CHECKOUT / "checks/alerts/cases.yml"
MANUAL = "".join(it.read_text() for it in pages())
HEADERS = "".join(it.read_text() for it in CHECKOUT.glob("pkgs/takt/include/*.h"))
C_FUNCTIONS = set(re.findall(r"(takt_\w+)\(", HEADERS))


def metrics_of_takt():
    sources = "".join(it.read_text() for it in CHECKOUT.glob("pkgs/takt/src/monitor/*.rs"))
    return {f"takt_{name}" for name in re.findall(r'= metric\(\s*"(\w+)"', sources)}


def test_the_rules_fire_when_they_should_and_only_then():
    run("promtool", "check", "rules", "--lint-fatal", RULES)
    run("promtool", "test", "rules", CASES)


def test_each_rule_has_a_case_and_the_manual_names_no_other():
    alerts = set(re.findall(r"alert: (\w+)", RULES.read_text()))
    assert alerts == set(re.findall(r'alertname="(\w+)"', CASES.read_text()))
    assert alerts >= set(re.findall(r"`(Takt\w+)`", MANUAL))


def test_rules_and_manual_name_the_metrics_that_takt_writes():
    assert set(re.findall(r"takt_\w+", RULES.read_text())) <= metrics_of_takt()
    assert set(re.findall(r"`(takt_\w+)`", MANUAL)) - C_FUNCTIONS <= metrics_of_takt()
