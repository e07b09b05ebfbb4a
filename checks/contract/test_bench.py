"""`make bench` follows a tour to its end, however many boots that takes."""

import pytest

from benchmarks.tour import play_boots
from rig.machine import MachineError


class Plant:
    def __init__(self, console_log, last_boot):
        self.console_log, self.last_boot, self.boots = console_log, last_boot, 0

    def start(self):
        self.boots += 1

    def wait_for_shutdown(self):
        is_last = self.boots == self.last_boot
        self.console_log.write_text("takt: the tour is over. Rebooting" if is_last else "booting")


@pytest.mark.parametrize("last_boot", [2, 4, 5])
def test_it_boots_until_the_tour_is_over(tmp_path, last_boot):
    plant = Plant(tmp_path / "console", last_boot)
    play_boots(plant, planned=4)
    assert plant.boots == last_boot


def test_it_gives_up_on_a_tour_that_never_ends(tmp_path):
    with pytest.raises(MachineError, match="after 8 boots"):
        play_boots(Plant(tmp_path / "console", None), planned=4)
