"""The manual's pages, and the Nix examples in them."""

import re
from dataclasses import dataclass
from pathlib import Path

from .flake import CHECKOUT


@dataclass(frozen=True)
class Example:
    page: str
    # What follows ```nix. "value" is no module, "warns" draws a warning, and any other word
    # names one of the flake's modules that the example needs.
    kind: str
    text: str


def pages() -> list[Path]:
    return sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")])


def examples() -> list[Example]:
    return [
        Example(page.name, kind, text)
        for page in pages()
        for kind, text in re.findall(r"(?s)```nix ?(\w*)\n(.*?)```", page.read_text())
    ]
