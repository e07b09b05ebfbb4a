# What `nixos-rebuild` needs with no network after a tuning has changed, besides the system
# itself. checks/eval/test_offline.py holds it against the derivations that such a change alters.
{
  lib,
  flake,
  host,
  skippedInputs,
}:

let
  inherit (host) pkgs;

  # Nix takes a locked input from the store when its hash is there.
  inputsOf =
    node:
    map (input: {
      # Flakes in two folders of one tree have different inputs.
      key = builtins.unsafeDiscardStringContext input.outPath;
      inherit input;
    }) (lib.attrValues (removeAttrs node.inputs or { } skippedInputs));
  sources = map (it: (it.input.sourceInfo or it.input).outPath) (
    builtins.genericClosure {
      startSet = inputsOf flake;
      operator = it: inputsOf it.input;
    }
  );

  # An initrd and a store disk drop their references, and their inputDerivation would too.
  buildInputsOf =
    derivation:
    (derivation.overrideAttrs (
      old: lib.optionalAttrs (old ? unsafeDiscardReferences) { unsafeDiscardReferences.out = false; }
    )).inputDerivation;

  # NixOS does not expose every derivation that it rebuilds. A text with the same
  # references, or a twin from the same builder, keeps the same inputs.
  ofAnySystem = config: {
    derivations = [
      config.system.build.toplevel
      config.system.build.etc
      config.environment.etc."systemd/system".source
    ];
    texts = [
      config.system.activationScripts.script
      (builtins.toJSON config.boot.bootspec.extensions)
    ]
    ++ lib.mapAttrsToList (_: unit: toString unit.text) config.systemd.units;
  };

  ofHost = config: {
    derivations = [
      config.system.build.initialRamdisk
      config.system.build.installBootLoader
      config.system.build.modulesClosure
      (pkgs.writeShellApplication {
        name = "pre-switch-checks";
        text = lib.concatLines (lib.attrValues config.system.preSwitchChecks);
      })
    ]
    ++ lib.optional config.takt.isValid config.takt.planFile
    ++
      lib.optional config.boot.initrd.systemd.enable
        config.boot.initrd.systemd.contents."/etc/systemd/system".source
    ++ lib.attrValues config.takt.runners or { };
    # For the boot loader's installer, which holds the number of tries.
    texts = [
      pkgs.buildPackages.mypy
      pkgs.python3
    ]
    # takt.machine.vendor chooses between them.
    ++ lib.optionals (with config.hardware.cpu; amd.updateMicrocode || intel.updateMicrocode) [
      pkgs.microcode-amd
      pkgs.microcode-intel
    ];
  };

  ofGuest = config: {
    derivations = [
      (pkgs.closureInfo { rootPaths = [ ]; })
    ]
    # A fieldbus card has a udev rule.
    ++ lib.optionals config.services.udev.enable [
      config.environment.etc."udev/rules.d".source
      config.environment.etc."udev/hwdb.bin".source
    ]
    ++ lib.optional config.microvm.storeOnDisk config.microvm.storeDisk;
    texts = [ config.microvm.qemu.package ];
  };

  guestsOf = config: map (machine: machine.config.config) (lib.attrValues config.microvm.vms);
  hosts = [ host.config ] ++ lib.catAttrs "configuration" (lib.attrValues host.config.specialisation);
  guests = lib.concatMap guestsOf hosts;
  parts = map ofAnySystem (hosts ++ guests) ++ map ofHost hosts ++ map ofGuest guests;
in
pkgs.writeTextFile {
  name = "takt-rebuild-kit";
  destination = "/references";
  text = lib.concatLines (
    map toString (sources ++ lib.concatMap (it: it.texts ++ map buildInputsOf it.derivations) parts)
  );
  passthru = { inherit sources; };
}
