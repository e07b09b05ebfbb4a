"""Prints a CycloneDX bill of materials. Its argument is the JSON that default.nix makes."""

import json
import re
import sys
import tomllib
from pathlib import Path
from typing import Any
from urllib.parse import quote

from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

Component = dict[str, Any]

# As Nix reads a name: the version begins at the first dash before a digit. One package can have
# several outputs, whose names follow it.
STORE_PATH = re.compile(
    r"/nix/store/\w{32}-(?P<name>.+?)-(?P<version>\d.*?)"
    r"(-(bin|data|dev|doc|fd|info|lib|libgcc|man|modules|modules-shrunk|out))?"
)


def package(kind: str, name: str, version: str) -> Component:
    purl = f"pkg:{kind}/{quote(name)}@{quote(version)}"
    return {"type": "library", "bom-ref": purl, "name": name, "version": version, "purl": purl}


def packages_of(system: dict[str, str]) -> list[Component]:
    """A path with no version is a piece of configuration, such as a unit."""
    found = []
    for path in Path(system["paths_file"]).read_text().split():
        if parts := STORE_PATH.fullmatch(path):
            found.append(package("nix", parts["name"], parts["version"]))
            if path == system["kernel"]:
                release = parts["version"].split("-")[0]
                found[-1]["cpe"] = f"cpe:2.3:o:linux:linux_kernel:{release}:*:*:*:*:*:*:*"
    return found


def crates_of(cargo_lock: str) -> list[Component]:
    """takt's own have no source."""
    crates = tomllib.loads(Path(cargo_lock).read_text())["package"]
    return [
        package("cargo", it["name"], it["version"])
        | {"hashes": [{"alg": "SHA-256", "content": it["checksum"]}]}
        for it in crates
        if "source" in it
    ]


def system_of(role: str, facts: dict[str, str]) -> Component:
    system = {
        "type": "operating-system",
        "bom-ref": f"{role}:{facts['name']}",
        "name": facts["name"],
    }
    if "paths_file" not in facts:
        return system | {"description": "An image that was built elsewhere. Ask its maker."}
    return system | {"version": facts["version"], "description": f"The NixOS {role}"}


def bill_of(facts: dict[str, Any]) -> Component:
    host = system_of("host", facts["host"])
    guests = [system_of("guest", it) for it in facts["guests"]]
    takt = package("nix", "takt", facts["takt_version"])
    contents = {
        host["bom-ref"]: [*packages_of(facts["host"]), *guests, takt],
        takt["bom-ref"]: crates_of(facts["cargo_lock"]),
    }
    images = []
    for guest, declared in zip(guests, facts["guests"], strict=True):
        if "paths_file" in declared:
            contents[guest["bom-ref"]] = packages_of(declared)
        else:
            images.append(guest["bom-ref"])
    components: dict[str, Component] = {}
    for part in (it for parts in contents.values() for it in parts):
        components.setdefault(part["bom-ref"], {}).update(part)
    tool = {"type": "application", "name": "takt", "version": facts["takt_version"]}
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"component": host, "tools": {"components": [tool]}},
        "components": [components[it] for it in sorted(components)],
        "dependencies": [
            {"ref": whole, "dependsOn": sorted({it["bom-ref"] for it in parts})}
            for whole, parts in contents.items()
        ],
        "compositions": [{"aggregate": "unknown", "assemblies": [it]} for it in images],
    }


def main() -> None:
    text = json.dumps(bill_of(json.loads(sys.argv[1])), indent=2)
    if fault := JsonStrictValidator(SchemaVersion.V1_6).validate_str(text):
        sys.exit(f"the bill of materials is not valid CycloneDX: {fault}")
    print(text)


if __name__ == "__main__":
    main()
