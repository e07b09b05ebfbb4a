import pytest

from .flake import Flake, missing_inputs
from .iso import on_plantpc


@pytest.fixture(scope="session")
def flake(tmp_path_factory):
    if missing := missing_inputs():
        pytest.skip(f"Eval needs the flake inputs {', '.join(missing)}; see docs/testing.md")
    return Flake.copy_of_checkout(tmp_path_factory.mktemp("flake"))


@pytest.fixture(scope="session")
def image(flake):
    return on_plantpc(
        flake,
        """let config = live { }; in {
          iso = config.system.build.isoImage.drvPath;
          kit = config.system.build.taktRebuildKit.drvPath;
          inherit (config.system.build.taktRebuildKit) sources;
          system = with host.config.system.build.toplevel;
            { derivation = drvPath; path = outPath; };
          payloads = map (it: it.environment.etc."takt/installer.json".source.text)
            [ config (safe config) ];
          safe = (safe config).system.build.toplevel.outPath;
        }""",
    )
