"""Running Nix on a copy of the checkout."""

import functools
import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parents[2]
SYSTEM = "x86_64-linux"
NIX_TIMEOUT_S = 900
DOWNLOAD_TIMEOUT_S = 600


class CommandFailed(Exception):
    pass


def run(*argv: str | Path, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        argv, cwd=cwd, capture_output=True, text=True, timeout=NIX_TIMEOUT_S, check=False
    )
    if done.returncode != 0:
        raise CommandFailed(f"{' '.join(map(str, argv))}\n{done.stdout}{done.stderr}")
    return done


def source_files() -> list[str]:
    """What git tracks or would track: a flake in a checkout sees only the first."""
    listing = run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=CHECKOUT).stdout
    return sorted({name for name in listing.split("\0") if (CHECKOUT / name).is_file()})


def locked_input(name: str) -> dict[str, str]:
    return json.loads((CHECKOUT / "flake.lock").read_text())["nodes"][name]["locked"]


def input_path(name: str) -> Path:
    """Where the input is in the store, if it is."""
    if name == "nixpkgs" and os.environ.get("TAKT_NIXPKGS"):
        return Path(os.environ["TAKT_NIXPKGS"])
    nar_hash = locked_input(name)["narHash"]
    command = ["nix-store", "--print-fixed-path", "--recursive", "sha256", nar_hash, "source"]
    return Path(run(*command).stdout.strip())


def missing_inputs() -> list[str]:
    """Downloads what it may, and names what is still not there."""
    local = os.environ.get("TAKT_NIXPKGS")
    if local and not Path(local, "flake.nix").is_file():
        raise CommandFailed(
            f"TAKT_NIXPKGS={local} holds no nixpkgs; "
            "use the path that 'checks/env nix store add --name source FOLDER' prints"
        )
    missing = []
    for name in ("nixpkgs", "microvm", "nixos-generators"):
        if not input_path(name).exists() and os.environ.get("TAKT_OFFLINE") != "1":
            reference = "github:{owner}/{repo}/{rev}".format(**locked_input(name))
            command = ["nix", "flake", "prefetch", "--option", "download-attempts", "1", reference]
            subprocess.run(["timeout", str(DOWNLOAD_TIMEOUT_S), *command], check=False)
        if not input_path(name).exists():
            missing.append(name)
    return missing


class Flake:
    def __init__(self, folder: Path, overrides: dict[str, str]) -> None:
        self.folder = folder
        self.overrides = overrides

    @classmethod
    def copy_of_checkout(cls, folder: Path) -> "Flake":
        for name in source_files():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
        local = os.environ.get("TAKT_NIXPKGS")
        return cls(folder, {"nixpkgs": f"path:{local}"} if local else {})

    def override_flags(self) -> list[str]:
        return [word for pair in self.overrides.items() for word in ("--override-input", *pair)]

    def evaluate(self, attribute: str, apply: str = "value: value") -> Any:
        """A warning of a module or a package is an error: users would see it."""
        flags = ["--json", "--no-write-lock-file", "--no-allow-import-from-derivation"]
        flags += self.override_flags()
        done = run("nix", "eval", *flags, f"path:{self.folder}#{attribute}", "--apply", apply)
        if "evaluation warning" in done.stderr or "trace:" in done.stderr:
            raise CommandFailed(done.stderr)
        return json.loads(done.stdout)


@functools.lru_cache(maxsize=4)
def graph_of(derivation: str) -> dict[str, Any]:
    return json.loads(run("nix", "derivation", "show", "--recursive", derivation).stdout)


def attributes_of(derivation: dict[str, Any]) -> dict[str, Any]:
    return json.loads(derivation["env"].get("__json", "null")) or derivation["env"]


def texts_in_closure(derivation: str) -> dict[str, str]:
    """The content of each text file that building `derivation` would write, by name."""
    texts = {it["name"]: attributes_of(it).get("text") for it in graph_of(derivation).values()}
    return {name: text for name, text in texts.items() if isinstance(text, str)}
