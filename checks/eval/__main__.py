"""Evaluate the areas of the Nix code that have changed, and write the goldens."""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from .areas import AREAS, GOLDENS, Area
from .flake import CHECKOUT, missing_inputs


def evaluate(area: Area, writes: bool) -> bool:
    print(f"Evaluating {area.name}", flush=True)
    # Taken first, so that an edit in the meantime does not count as evaluated.
    digest, started_s = area.digest(), time.monotonic()
    tests = [f"eval/test_{name}.py" for name in area.tests]
    commands = []
    if writes and area == GOLDENS:
        commands.append(["eval.goldens"])
        tests.remove("eval/test_goldens.py")
    for command in [*commands, ["pytest", "-q", *tests]]:
        done = subprocess.run(
            [sys.executable, "-m", *command],
            cwd=CHECKOUT / "checks",
            # Nix would collect garbage many times on its way to the size that most of these need.
            env={"GC_INITIAL_HEAP_SIZE": "3G"} | os.environ,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            print(f"{done.stdout}{area.name}: FAILED", flush=True)
            return False
    if writes:
        area.digest_file.write_text(digest)
    print(f"{area.name}: passed ({time.monotonic() - started_s:.0f} s)", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m eval", description=__doc__)
    parser.add_argument("--check", action="store_true", help="evaluate all, and write nothing")
    writes = not parser.parse_args().check
    due = [area for area in AREAS if not (writes and area.is_evaluated())]
    if missing := missing_inputs():
        sys.exit(f"Cannot evaluate without {', '.join(missing)}; see docs/testing.md.")
    with ThreadPoolExecutor(max_workers=2) as pool:
        outcomes = list(pool.map(lambda area: evaluate(area, writes), due))
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
