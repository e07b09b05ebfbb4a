"""The areas of the Nix code. Each has tests, and a digest that is written when they pass."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from .flake import CHECKOUT, source_files
from .manual import examples

DIGESTS = CHECKOUT / "checks/eval/digests"
EVERY_AREA = ("flake.nix", "flake.lock")
MODULES = ("modules/host/", "modules/guest/", "modules/lib/", "checks/shared-pkgs.nix")
PROFILES = ("modules/appliance.nix", "modules/disk.nix")


@dataclass(frozen=True)
class Area:
    name: str
    # Beginnings of paths.
    sources: tuple[str, ...]
    # checks/eval/test_NAME.py
    tests: tuple[str, ...]

    @property
    def digest_file(self) -> Path:
        return DIGESTS / f"{self.name}.sha256"

    def holds(self, file: str) -> bool:
        return file.startswith(self.sources + EVERY_AREA)

    def digest(self) -> str:
        digest = hashlib.sha256()
        for file in filter(self.holds, nix_sources()):
            digest.update(f"{file}\0".encode() + (CHECKOUT / file).read_bytes() + b"\0")
        if "examples" in self.tests:
            digest.update(repr(examples()).encode())
        return digest.hexdigest() + "\n"

    def is_evaluated(self) -> bool:
        return self.digest_file.exists() and self.digest_file.read_text() == self.digest()


def nix_sources() -> list[str]:
    folders = ("hosts/", "guests/", "checks/hosts/", "checks/manual/", "flake.lock")
    return [it for it in source_files() if it.endswith(".nix") or it.startswith(folders)]


GOLDENS = Area(
    "goldens",
    MODULES
    + PROFILES
    + (
        "modules/flake-lib/emulated.nix",
        "pkgs/",
        "guests/",
        "hosts/plantpc/",
        "hosts/hmipc/networks.nix",
        "checks/hosts/",
        "checks/manual/",
        "checks/eval/golden-data.nix",
    ),
    ("goldens", "boot_menu"),
)
# The longest first, as two run at a time.
AREAS = (
    Area("package", ("pkgs/takt/package.nix",), ("package",)),
    Area(
        "outputs",
        (
            "pkgs/",
            "hosts/amdpc/",
            "hosts/hmipc/",
            "hosts/vendorpc/",
            "modules/flake-lib/",
            "checks/hosts/",
            "checks/vm/",
            "checks/alerts/",
            "checks/default.nix",
            "checks/lint.nix",
            "checks/shell.nix",
        ),
        ("outputs",),
    ),
    Area(
        "declarations",
        (
            *MODULES,
            "modules/disk.nix",
            "modules/iso/installable.nix",
            "guests/",
            "checks/eval/case",
            "checks/eval/declarations.nix",
        ),
        ("declarations", "cpu_lists", "suggest"),
    ),
    Area("examples", ("modules/host/guests/options/",), ("examples",)),
    GOLDENS,
    Area("iso", ("modules/iso", "hosts/plantpc/", *PROFILES), ("iso", "offline")),
    Area("templates", ("hosts/templates/", "modules/flake-lib/", "guests/blink/"), ("templates",)),
)
