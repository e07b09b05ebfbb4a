"""What the build of the package would check."""

import fcntl
import os
import shutil
from pathlib import Path

import pytest

from .flake import SYSTEM, run

NOBODY = "65534"


@pytest.fixture
def kept():
    """Compiled code outlasts a run. Every user reaches this folder, and checkouts take turns."""
    folder = Path("/var/cache/takt/package-test")
    folder.mkdir(exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder


def test_the_package_tests_pass_as_nix_would_run_them(flake, kept):
    """Offline, not as root, and with nothing but the package's own source."""
    source = flake.evaluate(f"packages.{SYSTEM}.takt", 'package: "${package.src}"')
    build = kept / "source"
    shutil.rmtree(build, ignore_errors=True)
    # The copies are new, so cargo compiles takt again, and fails if the package lacks a file.
    run("cp", "-r", "--no-preserve=mode", source, build)
    vendoring = run("cargo", "vendor", "--locked", kept / "vendor", cwd=build).stdout
    (kept / "config.toml").write_text(vendoring)
    command = ["env", "-i", f"PATH={os.environ['PATH']}", f"CARGO_HOME={kept}"]
    command += [f"CARGO_TARGET_DIR={kept}/target", "CARGO_PROFILE_TEST_DEBUG=false"]
    command += ["cargo", "test", "--locked", "--offline"]
    if os.geteuid() == 0:
        run("chown", "-R", f"{NOBODY}:{NOBODY}", kept)
        command = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", *command]
    assert "test result: ok" in run(*command, cwd=build).stdout
