"""What `takt suggest` prints is a declaration that evaluates, and means what it says."""

import json

from .flake import CHECKOUT, run

PLAN_OF_SUGGESTION = """host:
let
  config = (host.extendModules { modules = [ module ]; }).config;
  module = { lib, ... }: { takt = lib.mapAttrs (_: lib.mkForce) { SUGGESTION }.takt; };
in {
  failures = map (it: it.message) (builtins.filter (it: !it.assertion) config.assertions);
  inherit (config.takt.layout) isolatedCpus housekeepingCpus;
  hmi = { inherit (config.takt.guests.hmi) realTime memoryMiB; };
  inherit (config.takt.guests.plc) numaNode pageSize pci;
  system = config.system.build.toplevel.drvPath;
}"""


def write_server(root):
    """Two nodes of three cores with two threads, and a card on the second."""
    card = "sys/bus/pci/devices/0000:83:00.0"
    files = {
        "proc/cpuinfo": "processor : 0\nvendor_id : AuthenticAMD\nflags : svm",
        "proc/meminfo": "MemTotal: 16200000 kB",
        "sys/devices/system/cpu/online": "0-11",
        "sys/devices/system/node/node0/cpulist": "0-2,6-8",
        "sys/devices/system/node/node1/cpulist": "3-5,9-11",
        f"{card}/vendor": "0x5112",
        f"{card}/device": "0x2200",
        f"{card}/numa_node": "1",
        f"{card}/net/\rthrow\n${{x}}/mtu": "1500",
    }
    for cpu in range(12):
        siblings = f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"
        files[siblings] = f"{cpu % 6},{cpu % 6 + 6}"
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_a_suggestion_evaluates(flake, tmp_path):
    write_server(tmp_path)
    arguments = ["suggest", "--root", tmp_path, "--cores", "2", "--card", "83:00.0", "--json"]
    arguments += ["--hmi-memory-mib", "4096"]
    done = run("cargo", "run", "--quiet", "--locked", "--", *arguments, cwd=CHECKOUT / "pkgs/takt")
    suggestion = json.loads(done.stdout)

    query = PLAN_OF_SUGGESTION.replace("SUGGESTION", suggestion["nix"])
    found = flake.evaluate("nixosConfigurations.plantpc", query)
    assert found["failures"] == []
    assert found["hmi"] == {"realTime": False, "memoryMiB": 4096}
    assert found["isolatedCpus"] == [4, 5, 10, 11]
    assert found["housekeepingCpus"] == suggestion["housekeeping"]
    assert (found["numaNode"], found["pageSize"]) == (1, "2M")
    (card,) = found["pci"]
    assert (card["address"], card["id"], card["fieldbus"]) == ("0000:83:00.0", "5112:2200", True)
