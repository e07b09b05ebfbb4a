"""The commands of docs/fleet.md, with real Nix on a tiny system. This needs no flake input."""

import os
import re
import subprocess

import pytest

from eval.flake import CHECKOUT

MANUAL = (CHECKOUT / "docs/fleet.md").read_text()
RECIPES = dict(re.findall(r"```sh (usb-\w+)\n(.*?)```", MANUAL, re.DOTALL))
TINY_FLAKE = """{ outputs = _: let
  make = name: text: derivation {
    inherit name;
    system = "x86_64-linux";
    builder = "/bin/sh";
    args = [ "-c" "echo ${text} > $out" ];
  };
  host = name: { config.system.build.toplevel = make "nixos-system-${name}-1" (make "guest" "a"); };
in { nixosConfigurations = { line1 = host "line1"; line2 = host "line2"; }; }; }"""
# All of the plant PC but its store.
STAND_INS = 'hostname() { echo line1; }; nixos-rebuild() { echo "nixos-rebuild $*"; }\n'


class Site:
    """An office with a key, a drive, and a plant PC whose store is empty."""

    def __init__(self, folder):
        self.folder, self.usb = folder, folder / "usb"
        self.usb.mkdir()
        (folder / "flake").mkdir()
        (folder / "flake/flake.nix").write_text(TINY_FLAKE)
        self.trusted_key = self.in_office(RECIPES["usb-key"])

    def bash(self, script, settings):
        environment = os.environ | {"usb": str(self.usb), "XDG_CACHE_HOME": str(self.folder)}
        environment["HOME"] = str(self.folder)
        environment["NIX_CONFIG"] = f"{os.environ.get('NIX_CONFIG', '')}\n{settings}"
        options = {"env": environment, "capture_output": True, "text": True, "timeout": 120}
        return subprocess.run(["bash", "-c", script], cwd=self.folder / "flake", **options)

    def in_office(self, script):
        done = self.bash(script, "")
        assert done.returncode == 0, done.stderr
        return done.stdout

    def write(self, host="line1", change=lambda recipe: recipe):
        self.in_office(f"host={host}\n{change(RECIPES['usb-write'])}")

    def on_the_plant_pc(self):
        settings = f"store = {self.folder}/plant\ntrusted-public-keys = {self.trusted_key}"
        done = self.bash(STAND_INS + RECIPES["usb-read"], settings)
        return done.stdout.strip(), done.stderr

    def refusal(self):
        said, why = self.on_the_plant_pc()
        assert said == "Refused: nothing has changed."
        return why


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_a_signed_system_arrives_whole_and_is_staged(site):
    site.write()
    system = (site.usb / "line1").read_text().strip()
    assert site.on_the_plant_pc()[0] == f"nixos-rebuild boot --no-reexec --store-path {system}"
    guest = (site.folder / f"plant{system}").read_text().strip()
    assert (site.folder / f"plant{guest}").read_text() == "a\n"
    assert os.listdir(site.folder / "flake") == ["flake.nix"], "no key may lie in the flake"


def test_an_unsigned_system_is_refused(site):
    site.write(change=lambda recipe: re.sub(r'&secret-key=[^"]+', "", recipe))
    assert "lacks a signature by a trusted key" in site.refusal()


def test_another_key_of_the_same_name_is_refused(site):
    site.in_office(RECIPES["usb-key"])
    site.write()
    assert "lacks a signature by a trusted key" in site.refusal()


def test_changed_content_is_refused(site):
    site.write()
    first, second = site.usb.glob("cache/nar/*")
    first.write_bytes(second.read_bytes())
    assert "mismatch" in site.refusal()


def test_another_hosts_system_is_refused(site):
    site.write("line2")
    (site.usb / "line2").rename(site.usb / "line1")
    site.refusal()


def test_a_path_that_nix_takes_without_a_signature_is_refused(site):
    add = 'nix store add --store "file://$usb/cache" --name nixos-system-line1-1 flake.nix'
    site.in_office(f'{add} > "$usb/line1"')
    site.refusal()
    assert list(site.folder.glob("plant/nix/store/*-nixos-system-line1-1"))
