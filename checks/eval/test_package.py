"""What the build of the package would check."""

import os
import tempfile
from pathlib import Path

from .flake import SYSTEM, run

NOBODY = "65534"


def test_the_package_tests_pass_as_nix_would_run_them(flake):
    """Offline, not as root, and with nothing but the package's own source."""
    source = flake.evaluate(f"packages.{SYSTEM}.takt", 'package: "${package.src}"')
    with tempfile.TemporaryDirectory() as scratch:
        build = Path(scratch, "source")
        run("cp", "-r", "--no-preserve=mode", source, build)
        vendoring = run("cargo", "vendor", "--locked", f"{scratch}/vendor", cwd=build).stdout
        Path(scratch, "config.toml").write_text(vendoring)
        command = ["env", "-i", f"PATH={os.environ['PATH']}", f"CARGO_HOME={scratch}"]
        command += ["CARGO_PROFILE_TEST_DEBUG=false", "cargo", "test", "--locked", "--offline"]
        if os.geteuid() == 0:
            run("chown", "-R", f"{NOBODY}:{NOBODY}", scratch)
            command = [
                "setpriv",
                f"--reuid={NOBODY}",
                f"--regid={NOBODY}",
                "--clear-groups",
                *command,
            ]
        assert "test result: ok" in run(*command, cwd=build).stdout
