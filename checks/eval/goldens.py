"""Write checks/golden/ and two pages of docs/ from what the flake generates."""

import itertools
import json
import re
import shlex
import sys
import tempfile
from pathlib import Path
from typing import Any

from . import golden_files
from .flake import (
    CHECKOUT,
    SYSTEM,
    CommandFailed,
    Flake,
    texts_in_closure,
)
from .golden_files import Files

DATA = f"checks.{SYSTEM}.declarations.goldenData"
DOCS = CHECKOUT / "docs"


def normalise(text: str) -> str:
    """Hashes and the label of the system change with every input, and say nothing."""
    text = re.sub(r"/nix/store/[0-9a-z]{32}-", "/nix/store/HASH-", text)
    return re.sub(r"-nixos-system-[\w.-]+", "-nixos-system", text)


def qemu_arguments(guest: str, runner: str) -> str:
    script = texts_in_closure(runner)[f"microvm-{guest}-microvm-run"]
    words = shlex.split(next(line for line in script.splitlines() if line.startswith("exec ")))
    first = next(index for index, word in enumerate(words) if "/bin/qemu-system-" in word)
    return "".join(f"{word}\n" for word in words[first:] if not word.startswith("${"))


def evaluate_hosts(flake: Flake) -> dict[str, Any]:
    """A few at a time: Nix keeps each system's 300 MB until it exits."""
    hosts = {}
    all_names = flake.evaluate(f"{DATA}.hosts", "builtins.attrNames")
    for names in itertools.batched(all_names, 10, strict=False):
        wanted = " ".join(f'"{name}" = null;' for name in names)
        hosts |= flake.evaluate(f"{DATA}.hosts", f"builtins.intersectAttrs {{ {wanted} }}")
    return hosts


def generate(flake: Flake) -> tuple[dict[str, Files], Files]:
    """The goldens of each host, and the pages."""
    goldens: dict[str, Files] = {}
    for host, data in evaluate_hosts(flake).items():
        files = data["files"]
        for name in filter(lambda name: name.endswith(".json"), files):
            files[name] = json.dumps(json.loads(files[name]), indent=2) + "\n"
        for guest, runner in data["runners"].items():
            files[f"guests/{guest}/qemu-arguments"] = qemu_arguments(guest, runner)
        goldens[host] = {name: normalise(text) for name, text in files.items()}
    return goldens, flake.evaluate(f"{DATA}.pages")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        goldens, pages = generate(Flake.copy_of_checkout(Path(scratch)))
    for name, text in pages.items():
        (DOCS / name).write_text(text)
    golden_files.write(goldens)
    print(f"Wrote {golden_files.GOLDEN}, and {' and '.join(pages)} in {DOCS}")


if __name__ == "__main__":
    try:
        main()
    except CommandFailed as failure:
        sys.exit(str(failure))
