# What each test host generates, by the name of its file in checks/golden/, and the pages of docs/.
{
  self,
  lib,
  pkgs,
}:

let
  testbench =
    modules:
    lib.nixosSystem {
      modules = modules ++ [
        self.nixosModules.host
        ../hosts/testbench
        { nixpkgs.hostPlatform = "x86_64-linux"; }
        (import ../shared-pkgs.nix pkgs)
      ];
    };
  familyOf =
    name:
    let
      family = import ../hosts/testbench/${name}.nix { inherit lib; };
    in
    prefixed name (
      lib.mapAttrs (
        _: change:
        testbench [
          family.common
          change
        ]
      ) family.changes
    );

  hosts = {
    inherit (self.nixosConfigurations) plantpc;
    testbench = testbench [ ];
  }
  // lib.mapAttrs' (file: _: {
    name = "variants/${lib.removeSuffix ".nix" file}";
    value = testbench [ ../hosts/testbench/variants/${file} ];
  }) (builtins.readDir ../hosts/testbench/variants)
  // familyOf "generations"
  // familyOf "programs"
  // familyOf "buses"
  // familyOf "replacement"
  // prefixed "tour" (withStages (testbench [ ../hosts/testbench/tour.nix ]))
  // prefixed "bus-tour" (withStages (testbench [ ../hosts/testbench/bus-tour.nix ]));

  withStages =
    host:
    { takt = host; } // lib.mapAttrs (_: it: { config = it.configuration; }) host.config.specialisation;

  prefixed = prefix: lib.mapAttrs' (name: lib.nameValuePair "${prefix}/${name}");
  lines = format: attrs: lib.concatLines (lib.mapAttrsToList format attrs);

  # Our own units and drop-ins, and who pulls them in.
  unitFiles =
    systemd:
    let
      isOurs =
        name: unit:
        unit.enable && builtins.match "(takt|testbench)[-_].*|(microvm@.+|tuned)\\.service" name != null;
      units = lib.filterAttrs isOurs systemd.units;
      fileName =
        name: unit: name + lib.optionalString (unit.overrideStrategy == "asDropin") ".d/overrides.conf";
      links =
        name: unit:
        map (target: "${target}.wants/${name}") unit.wantedBy
        ++ map (target: "${target}.requires/${name}") unit.requiredBy;
    in
    prefixed "units" (
      lib.mapAttrs' (name: unit: lib.nameValuePair (fileName name unit) unit.text) units
    )
    // {
      unit-links = lib.concatLines (lib.concatLists (lib.mapAttrsToList links units));
    };

  networkFiles =
    config:
    prefixed "network" (
      lib.mapAttrs (_: unit: unit.text) (
        lib.filterAttrs (name: _: lib.hasInfix "-takt-" name) config.systemd.network.units
      )
    );

  guestFiles =
    guest:
    unitFiles guest.systemd
    // networkFiles guest
    // {
      timers = lib.concatLines (lib.attrNames (lib.filterAttrs (_: it: it.enable) guest.systemd.timers));
    };

  tmpfile =
    path: rules:
    lib.concatStringsSep "\n" (
      lib.mapAttrsToList (
        _: it: "${it.type} ${path} ${it.mode} ${it.user} ${it.group} ${it.age} ${it.argument}"
      ) rules
    );

  dataOf =
    config:
    let
      guests = lib.mapAttrs (_: machine: machine.config.config) config.microvm.vms;
      # The others name programs of NixOS.
      isPortable = _: value: value != null && !lib.hasPrefix "/" (lib.removePrefix "|" (toString value));
    in
    {
      files = {
        kernel-parameters = lib.concatLines config.boot.kernelParams;
        "sysctls.conf" = lines (
          name: value: "${name} = ${if lib.isBool value && !value then "0" else toString value}"
        ) (lib.filterAttrs isPortable config.boot.kernel.sysctl);
        "tmpfiles.conf" = lines tmpfile config.systemd.tmpfiles.settings."20-takt";
        "plan.json" = builtins.toJSON config.takt.plan;
        pre-switch = config.system.preSwitchChecks.zz-takt;
      }
      // lib.optionalAttrs config.takt.gate.enable {
        "boot-loader.json" = builtins.toJSON {
          inherit (config.boot.loader.systemd-boot) bootCounting configurationLimit extraInstallCommands;
        };
      }
      // prefixed "etc" (
        lib.mapAttrs (_: file: file.text) (
          lib.filterAttrs (
            name: file: lib.hasPrefix "tuned/" name && file.text != null
          ) config.environment.etc
        )
      )
      // unitFiles config.systemd
      // networkFiles config
      // lib.concatMapAttrs (name: guest: prefixed "guests/${name}" (guestFiles guest)) guests;
      # The QEMU arguments are in a script of these derivations.
      runners = lib.mapAttrs (_: it: it.drvPath) config.takt.runners;
    };

  # Only a plan, and the findings that the table promises for it.
  withEveryTuning =
    vendor: changes:
    let
      table = import ../../modules/host/tuning/table { inherit config lib; };
      turnedOn = lib.filterAttrs (_: it: it.default == it.off && !it ? presets) table.all;
      inherit
        (testbench [
          {
            takt.machine.vendor = lib.mkForce vendor;
            takt.tuning = lib.mapAttrs (_: it: lib.mkDefault (it.example or true)) turnedOn // changes;
          }
        ])
        config
        ;
    in
    {
      files = {
        "plan.json" = builtins.toJSON config.takt.plan;
        own-parameters = lib.concatLines config.takt.kernelParameters;
        findings = lib.concatLines (lib.concatMap (it: it.findings) (lib.attrValues table.active));
      };
      runners = { };
    };
in
{
  hosts = lib.mapAttrs (_: host: dataOf host.config) hosts // {
    "every-tuning/intel" = withEveryTuning "intel" { hostBandwidthGBps = null; };
    "every-tuning/amd" = withEveryTuning "amd" {
      hostBandwidthPercent = null;
      pinUncore = false;
      idle = "poll-all";
    };
  };
  pages = import ../manual {
    inherit lib;
    host = hosts.plantpc;
  };
}
