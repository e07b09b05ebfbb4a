# The NixOS tests: the rig's scenarios on the real system, and the ISO.
{
  self,
  pkgs,
  isoOf,
}:

let
  inherit (pkgs) lib;
  optionsIn = file: map (lib.concatStringsSep " ") (lib.importJSON file);
  hardware = optionsIn ../hosts/testbench/qemu.json;
  script =
    names:
    lib.concatMapStringsSep "\n" (name: builtins.readFile ../scenarios/${name}.py) (
      [ "helpers" ] ++ names
    );

  test = import ../../modules/flake-lib/emulated-test.nix {
    inherit pkgs;
    runTest =
      module:
      pkgs.testers.runNixOSTest {
        imports = [ module ];
        # The host module brings an overlay.
        node.pkgsReadOnly = false;
        defaults = import ../shared-pkgs.nix pkgs;
      };
  };

  testbench =
    { config, ... }:
    {
      imports = [
        self.nixosModules.host
        ../hosts/testbench
        ./instrumented.nix
      ];
      virtualisation = {
        memorySize = config.takt.machine.memoryMiB;
        cores = lib.length config.takt.layout.machineCpus;
        qemu.options = hardware;
        # What a scenario adds to the store must outlast its power cut.
        writableStoreUseTmpfs = false;
      };
    };

  headerOf =
    key: scenario:
    lib.findFirst (it: it != null) null (
      map (builtins.match "# ${key}: (.*)") (
        lib.splitString "\n" (builtins.readFile ../scenarios/${scenario}.py)
      )
    );
  scenarios = lib.filter (it: headerOf "Plays on" it != null && headerOf "Rig only" it == null) (
    map (lib.removeSuffix ".py") (
      lib.filter (lib.hasSuffix ".py") (lib.attrNames (builtins.readDir ../scenarios))
    )
  );

  # As on the rig, the scenarios of one host follow each other on one machine, in their names' order.
  sharedTests = lib.concatMapAttrs (
    host: names:
    let
      shared = directBootTest host names;
    in
    lib.genAttrs names (_: shared)
  ) (builtins.groupBy (name: lib.head (headerOf "Plays on" name)) scenarios);

  hardwareFor =
    name: config:
    let
      extra = ../hosts/testbench/hardware/${name}.json;
    in
    lib.mkAfter (
      [ "-smp ${toString config.virtualisation.cores}" ]
      ++ lib.optionals (lib.pathExists extra) (optionsIn extra)
    );

  directBootTest =
    host: names:
    test (baseNameOf host) {
      nodes.machine =
        { config, ... }:
        {
          imports = [ testbench ] ++ lib.optional (host != "testbench") ../hosts/testbench/${host}.nix;
          virtualisation.qemu.options = hardwareFor (baseNameOf host) config;
        };
      testScript = script (lib.concatMap (it: lib.defaultTo [ ] (headerOf "Needs" it)) names ++ names);
    };

  # nixpkgs needs KVM to build the disks of these.
  installedTest =
    family: preludes: names:
    test (lib.head names) {
      nodes.machine =
        { config, ... }:
        {
          imports = [
            testbench
            (import ./installed.nix family)
          ];
          virtualisation.qemu.options = hardwareFor family config;
        };
      testScript =
        { nodes, ... }:
        let
          inherit (nodes.machine) generation system;
          systems = {
            ${generation} = "${system.build.toplevel}";
          }
          // system.build.generations;
        in
        "SYSTEMS = ${builtins.toJSON systems}\n" + script ([ "generations" ] ++ preludes ++ names);
    };
in
sharedTests
// {
  rollback =
    installedTest "generations"
      [ ]
      [
        "rollback"
        "faults"
        "switch"
      ];
  update = installedTest "programs" [ ] [ "update" ];
  ethercat = installedTest "buses" [ "slaves" ] [ "ethercat" ];
}
// import ./iso.nix {
  inherit
    self
    pkgs
    isoOf
    hardware
    script
    test
    ;
}
