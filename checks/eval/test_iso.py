"""The ISO's two entries, its remote login, and the system and flake that it carries."""

import json
import re
import shutil
from pathlib import Path

from .flake import SYSTEM, Flake, attributes_of, graph_of, input_path, run, texts_in_closure
from .iso import KEY, PLANTPC, on_plantpc


def test_both_menus_have_the_safe_entry(image):
    (grub,) = (it for it in graph_of(image["iso"]).values() if it["name"] == "efi-directory")
    menus = [texts_in_closure(image["iso"])["isolinux.cfg"], attributes_of(grub)["buildCommand"]]
    for menu in menus:
        lines = menu.splitlines()
        titles = [it for it in lines if re.search("(MENU LABEL|menuentry) '?NixOS", it)]
        tuned, safe, *_ = (it for it in lines if " init=" in it)
        assert ", tuned" in titles[0] and "isolcpus=" in tuned
        assert ", safe on any PC" in titles[1] and f"init={image['safe']}/init" in safe
        assert not re.search("isolcpus|nohz|rcu|hugepage|iommu|affinity|idle|cstate", safe)


def test_no_host_can_hide_the_menu(flake):
    assert on_plantpc(flake, "(live { boot.loader.timeout = 0; }).boot.loader.timeout") == 10


def test_nothing_of_the_host_reaches_the_safe_entry(flake):
    found = on_plantpc(
        flake,
        """with safe (live {
          boot.kernelParams = [ "vfio-pci.ids=5112:2200" ];
          boot.initrd.kernelModules = [ "vfio_pci" ];
          boot.swraid = { enable = true; mdadmConf = "MAILADDR root"; };
          fileSystems."/srv" = { device = "/dev/sda1"; fsType = "ext4"; };
          swapDevices = [ { device = "/dev/sda2"; } ];
          systemd.services.press = { script = "true"; wantedBy = [ "multi-user.target" ]; };
        }); {
          words = boot.kernelParams ++ boot.kernelModules ++ boot.initrd.kernelModules
            ++ builtins.attrNames systemd.units ++ builtins.attrNames systemd.generators;
          mounts = builtins.attrNames fileSystems;
          scanners = [ services.lvm.enable boot.swraid.enable boot.bcache.enable ];
          inherit swapDevices;
          hasOurKernel =
            boot.kernelPackages.kernel.outPath == host.config.boot.kernelPackages.kernel.outPath;
          greeting = environment.loginShellInit;
          user = services.getty.autologinUser;
        }""",
    )
    assert not [it for it in found["words"] if re.search(r"vfio|kvm|microvm|takt|^press", it)]
    assert {"noresume", "systemd.gpt_auto=0", "msr"} <= set(found["words"])
    assert found["mounts"] == ["/", "/iso", "/nix/.ro-store", "/nix/.rw-store", "/nix/store"]
    assert not any(found["scanners"]) and not found["swapDevices"] and found["hasOurKernel"]
    assert "takt welcome" in found["greeting"] and found["user"] == "root"


def test_sshd_runs_only_for_keys_that_were_built_in(flake):
    none, keyed, declined = on_plantpc(
        flake,
        f"""map (module: let config = live module; in
            map (it: it.services.openssh.enable) [ config (safe config) ])
          [ {{ services.openssh.enable = true; }} {{ {KEY} }}
            {{ {KEY} services.openssh.enable = false; }} ]""",
    )
    assert (none, keyed, declined) == ([False, False], [True, True], [False, False])


def test_small_pages_wait_until_the_image_has_booted(flake):
    installed, parameters, units = on_plantpc(
        flake,
        """let small.takt.guests.plc.pageSize = "2M"; config = live small; in
          [ (changed small).boot.kernelParams config.boot.kernelParams
            (builtins.attrNames config.systemd.units) ]""",
    )
    assert "hugepages=2048" in installed and "takt-reserve-pages.service" in units
    assert {it for it in installed if it not in parameters and "=" in it} == {
        *("hugepagesz=2M", "hugepages=2048"),
        *("panic=10", "efi=runtime", "systemd.watchdog_sec=60"),
    }


def test_both_entries_carry_the_system_and_the_flake(flake, image):
    tuned, safe = map(json.loads, image["payloads"])
    assert tuned == safe and tuned["system"] == image["system"]["path"]
    fixture = json.loads((flake.folder / "pkgs/takt/tests/fixtures/installer-v1.json").read_text())
    assert {key: type(it) for key, it in tuned.items()} == {
        key: type(it) for key, it in fixture.items()
    }
    assert (tuned["root_label"], tuned["esp_label"], tuned["has_login"]) == ("nixos", "boot", False)
    run("diff", "--recursive", tuned["source"], flake.folder)
    # These are the paths at which Nix looks for the lock's inputs before it downloads them.
    inputs = ("nixpkgs", "microvm", "nixos-generators")
    assert set(image["sources"]) == {str(input_path(it)) for it in inputs}


def test_a_users_flake_gives_the_same_system_when_takt_is_out_of_reach(flake, tmp_path):
    takt, project = shutil.copytree(flake.folder, tmp_path / "takt"), tmp_path / "project"
    run("nix", "flake", "new", "--template", f"path:{takt}", project)
    inputs = {"takt": f"path:{takt}"} | {f"takt/{name}": it for name, it in flake.overrides.items()}
    flags = [word for it in inputs.items() for word in ("--override-input", *it)]
    run("nix", "flake", "lock", *flags, cwd=project)
    sources, text = Flake(project, {}).evaluate(
        f"packages.{SYSTEM}.iso.passthru.config",
        """it: [ it.system.build.taktRebuildKit.sources
          it.environment.etc."takt/installer.json".text ]""",
    )
    payload = json.loads(text)
    shutil.rmtree(takt)
    assert len(sources) == 4 and any(Path(it, "modules/iso.nix").exists() for it in sources)
    installed = Flake(shutil.copytree(payload["source"], tmp_path / "nixos"), {})
    assert installed.evaluate(f"{PLANTPC}.config.system.build.toplevel") == payload["system"]


def test_a_host_that_the_installer_cannot_make_is_refused(flake):
    messages = on_plantpc(
        flake,
        """let
          flake = (live { }).takt.installer.flake;
          odd.config = changed {
            fileSystems."/".device = lib.mkForce "/dev/sda2";
            fileSystems."/boot".label = lib.mkForce "a b";
            fileSystems."/var/lib/takt" = { device = "none"; fsType = "tmpfs"; };
            boot.loader.systemd-boot.enable = lib.mkForce false;
            boot.loader.efi.efiSysMountPoint = "/efi";
            boot.initrd.luks.devices.root.device = "/dev/sda2";
          };
          failed = installer: map (it: it.message) (lib.filter (it: !it.assertion)
            (live { image.modules.iso.takt.installer = lib.mapAttrs (_: lib.mkForce) installer; })
              .assertions);
        in failed { host = "other"; }
          ++ failed { flake = flake // { nixosConfigurations.plantpc = host // odd; }; }""",
    )
    assert [it.split(" = ")[0] for it in messages] == [
        "takt.installer.host",
        'fileSystems."/"',
        'fileSystems."/boot"',
        "boot.loader.systemd-boot.enable",
        "boot.loader.efi.efiSysMountPoint",
        "boot.initrd.luks.devices.root.device",
        "fileSystems.<name>",
    ]


def test_the_module_alone_still_makes_a_live_image(flake):
    path, carries = on_plantpc(
        flake,
        """let config = live { image.modules.iso.takt.installer.flake = lib.mkForce null; }; in
          [ config.system.build.isoImage.drvPath
            (config.environment.etc ? "takt/installer.json") ]""",
    )
    assert path.endswith("-takt-plantpc.iso.drv") and not carries


def test_a_flake_that_holds_its_own_result_is_warned_of(flake, tmp_path):
    own = Flake(shutil.copytree(flake.folder, tmp_path / "takt"), flake.overrides)
    (own.folder / "result").symlink_to("/nix/store/an-earlier-image")
    (warning,) = on_plantpc(own, "(live { }).warnings")
    assert "git init" in warning
