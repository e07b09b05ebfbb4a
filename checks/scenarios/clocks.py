# For scenarios with a guest that follows the host's clock.


def clock_offset_s(guest):
    """None until the guest has said."""
    metric = f'takt_guest_clock_offset_seconds{{guest="{guest}"}} '
    lines = machine.execute("takt metrics")[1].splitlines()
    return next((float(it.split()[1]) for it in lines if it.startswith(metric)), None)


def wait_for_offset(guest, least_s, most_s):
    def is_within():
        offset_s = clock_offset_s(guest)
        return offset_s is not None and least_s < offset_s < most_s

    eventually(is_within)


def step_host_clock(seconds):
    machine.succeed(f"date --set '{seconds:+} seconds'")


def expect_slewing(guest):
    """The guest is released, and may slew by a hundredth."""

    def boot_time():
        """Slewing moves both of the clocks that this is the difference of. A step moves one."""
        return in_guest(guest, "grep btime /proc/stat")

    wait_for_offset(guest, -0.02, 0.02)
    step_host_clock(0.25)
    wait_for_offset(guest, -0.3, -0.1)
    wait_for_offset(guest, -0.02, 0.02)

    booted = boot_time()
    step_host_clock(100)
    wait_for_offset(guest, -100.1, -90)
    first_s = clock_offset_s(guest)
    wait_for_offset(guest, first_s + 0.2, -90)
    assert boot_time() == booted
