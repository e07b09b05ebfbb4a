"""Looking into plantpc's image, for the tests of the ISO and of its rebuild kit."""

from typing import Any

from .flake import Flake

PLANTPC = "nixosConfigurations.plantpc"
KEY = 'users.users.root.openssh.authorizedKeys.keys = [ "ssh-ed25519 AAAA" ];'


def on_plantpc(flake: Flake, expression: str) -> Any:
    """With a module added, `changed` gives the host's configuration, and `live` its image's."""
    return flake.evaluate(
        PLANTPC,
        f"""host: let
          inherit (host.pkgs) lib;
          changed = module: (host.extendModules {{ modules = [ module ]; }}).config;
          live = module: (changed module).system.build.images.iso.passthru.config;
          safe = config: config.specialisation.safe.configuration;
          tunings = (live {{ }}).takt.installer.flake + "/modules/host/tuning/table";
        in {expression}""",
    )
