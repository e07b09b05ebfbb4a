"""What the host module makes of a declaration."""

import pytest

from .flake import SYSTEM, CommandFailed, attributes_of, graph_of, run, texts_in_closure


def test_every_declaration_is_refused_or_accepted_as_its_case_says(flake, tmp_path):
    """The builder evaluates them, so this runs its script."""
    check = flake.evaluate(f"checks.{SYSTEM}.declarations", "it: it.drvPath")
    script = attributes_of(graph_of(check)[check])["buildCommand"]
    run("env", "out=faults", "bash", "-euo", "pipefail", "-c", script, cwd=tmp_path)
    assert (tmp_path / "faults").read_text() == ""


def test_a_tuning_that_is_data_reaches_the_plan(flake):
    source = (flake.folder / "modules/host/tuning/as-data.nix").read_text()
    query = f"""host: let
      inherit (host.pkgs) lib;
      file = value: [ {{ id = "made.up"; path = "/sys/made/up"; inherit value; }} ];
      planOf = tunings: ({source}) {{
        inherit lib tunings;
        values = {{ set = 7; booted = true; }};
      }};
    in map planOf [
      {{ booted.parameters = _: [ "old" ]; }}
      {{ set.writes = file; booted = {{ parameters = _: [ "up=1" ]; readsBack = file; }}; }}
    ]"""
    file = {"id": "made.up", "path": "/sys/made/up"}
    assert flake.evaluate("nixosConfigurations.plantpc", query) == [
        {"live": {}, "boot": {}},
        {
            "live": {"writes": [file | {"value": "7"}]},
            "boot": {"reads_back": [file | {"value": "1"}], "own_parameters": ["up=1"]},
        },
    ]


def test_a_volume_gets_its_name_only_once_it_is_formatted(flake, tmp_path):
    query = """host: let
      volume = { image = "data.img"; mountPoint = "/data"; size = 8; label = "recipes"; };
      module.takt.guests.plc.config.microvm.volumes = [ volume ];
      inherit (host.extendModules { modules = [ module ]; }) config;
    in [ config.takt.runners.plc.drvPath config.takt.guestMachines.plc.hasOwnUser ]"""
    runner, has_own_user = flake.evaluate("nixosConfigurations.plantpc", query)
    assert has_own_user
    script = texts_in_closure(runner)["microvm-plc-microvm-run"].split("\nexec ")[0]

    with pytest.raises(CommandFailed, match="cut short"):
        run("bash", "-c", f"mkfs.ext4() {{ echo cut short; kill -9 $$; }}\n{script}", cwd=tmp_path)
    run("bash", "-c", script, cwd=tmp_path)
    run("e2label", "data.img", "used", cwd=tmp_path)
    run("bash", "-c", script, cwd=tmp_path)
    assert run("e2label", "data.img", cwd=tmp_path).stdout == "used\n"
    assert [it.name for it in tmp_path.iterdir()] == ["data.img"]


def test_the_identity_reaches_the_machine_as_text(flake):
    query = """host: let
      module.takt.identity = { customer = "\\"\\${x}"; serialNumber = "7"; };
      inherit (host.extendModules { modules = [ module ]; }) config;
    in builtins.fromJSON config.environment.etc."takt/identity.json".text"""
    found = flake.evaluate("nixosConfigurations.plantpc", query)
    assert found == {"customer": '"${x}', "serial_number": "7"}
