"""No Nix edit lands unevaluated."""

import pytest

from eval.areas import AREAS, nix_sources
from eval.flake import CHECKOUT


@pytest.mark.parametrize("area", AREAS, ids=lambda it: it.name)
def test_the_area_was_evaluated_after_its_last_edit(area):
    assert area.is_evaluated(), "run 'make goldens'"


def test_each_source_and_each_test_has_an_area():
    assert [it for it in nix_sources() if not any(area.holds(it) for area in AREAS)] == []
    tests = {it.stem.removeprefix("test_") for it in CHECKOUT.glob("checks/eval/test_*.py")}
    assert tests == {test for area in AREAS for test in area.tests}
