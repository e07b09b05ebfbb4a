import pytest

from . import golden_files, goldens


@pytest.fixture(scope="module")
def generated(flake):
    return goldens.generate(flake)


def test_goldens_are_what_the_flake_generates(generated):
    assert generated[0] == golden_files.read_all(), "run 'make goldens'"


@pytest.mark.parametrize("page", ["options.md", "tunings.md"])
def test_pages_are_what_the_modules_say(generated, page):
    assert (goldens.DOCS / page).read_text() == generated[1][page], "run 'make goldens'"
