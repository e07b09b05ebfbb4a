"""What the host module makes of a declaration."""

from .flake import SYSTEM, attributes_of, graph_of, run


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
