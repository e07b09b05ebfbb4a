"""The files of checks/golden/. Most hosts' folders hold only what differs from another's."""

import shutil
from pathlib import Path

GOLDEN = Path(__file__).resolve().parents[1] / "golden"
# Lists the files of its base that a host does not have.
ABSENT = "absent"
FIRST_OF_GROUP = {"generations": "good", "programs": "first", "replacement": "old", "tour": "takt"}

type Files = dict[str, str]


def base_of(host: str) -> str | None:
    group, _, name = host.partition("/")
    first = FIRST_OF_GROUP.get(group, name)
    if name != first:
        return f"{group}/{first}"
    return "testbench" if group in (*FIRST_OF_GROUP, "variants") else None


def hosts() -> list[str]:
    return sorted(str(it.parent.relative_to(GOLDEN)) for it in GOLDEN.rglob(ABSENT))


def read(host: str) -> Files:
    folder, base = GOLDEN / host, base_of(host)
    paths = (path for path in folder.rglob("*") if path.is_file())
    own = {str(path.relative_to(folder)): path.read_text() for path in paths}
    absent = own.pop(ABSENT).splitlines()
    files = (read(base) if base else {}) | own
    return {name: files[name] for name in sorted(files) if name not in absent}


def read_all() -> dict[str, Files]:
    return {host: read(host) for host in hosts()}


def write(goldens: dict[str, Files]) -> None:
    shutil.rmtree(GOLDEN, ignore_errors=True)
    for host, files in goldens.items():
        inherited = goldens[base] if (base := base_of(host)) else {}
        own = {name: text for name, text in files.items() if inherited.get(name) != text}
        own[ABSENT] = "".join(f"{name}\n" for name in sorted(inherited.keys() - files.keys()))
        for name, text in own.items():
            (GOLDEN / host / name).parent.mkdir(parents=True, exist_ok=True)
            (GOLDEN / host / name).write_text(text)
