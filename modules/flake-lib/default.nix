# `takt.lib`: what a flake can make of its own hosts. docs/flake.md explains it.
{ self, nixpkgs }:

let
  inherit (nixpkgs) lib;
  forgetful = import ./forgetful.nix { inherit lib; };

  systemOf =
    flake: host:
    let
      hosts = flake.nixosConfigurations or { };
      system =
        hosts.${host}
          or (throw "takt.lib: the flake has no nixosConfigurations.${host}. Its hosts are: ${toString (lib.attrNames hosts)}");
    in
    lib.throwIfNot (system.config.takt.enable or false)
      "takt.lib: ${host} is no takt host. Import takt.nixosModules.host, and set takt.enable = true."
      system;

  buildsOf = system: module: (system.extendModules { modules = [ module ]; }).config.system.build;

  # What nixosSystem was given, for the tools that evaluate a host by themselves.
  modulesOf = system: system._module.args.modules;
  specialArgsOf = system: removeAttrs system._module.specialArgs [ "modulesPath" ];
  nixpkgsOf = flake: flake.inputs.nixpkgs or nixpkgs;
  plainPkgsOf = flake: (nixpkgsOf flake).legacyPackages.x86_64-linux;

  inQemu =
    system: kvm:
    import ./vm.nix {
      inherit kvm;
      declared = system.config;
    };
in
{
  alertRules = ../host/monitoring/alerts.yml;

  iso =
    { flake, host }:
    let
      image.modules.iso = {
        imports = [ self.nixosModules.iso ];
        # A host may have said so itself, for `nixos-rebuild build-image`.
        takt.installer = lib.mapAttrs (_: lib.mkDefault) { inherit flake host; };
      };
    in
    forgetful (_: (buildsOf (systemOf flake host) { inherit image; }).images.iso);

  sbom = { flake, host }: forgetful (_: import ./sbom ((systemOf flake host).extendModules { }));

  vm =
    {
      flake,
      host,
      kvm ? null,
    }:
    let
      system = systemOf flake host;
      virtualisation.vmVariant = {
        imports = [ (inQemu system kvm) ];
        virtualisation.graphics = false;
        services.getty = {
          autologinUser = lib.mkForce "root";
          helpLine = "A virtual copy, without cards or gate. Try 'takt status', and leave with 'poweroff'.";
        };
      };
    in
    forgetful (_: (buildsOf system { inherit virtualisation; }).vm);

  checks =
    { flake, host }:
    let
      system = systemOf flake host;
      scenario = name: builtins.readFile ../../checks/scenarios/${name}.py;
      test = import ./emulated-test.nix {
        inherit ((nixpkgsOf flake).lib.nixos) runTest;
        pkgs = plainPkgsOf flake;
      };
    in
    {
      # From a copy: the flake's own system would stay in memory beside all later checks.
      ${host} = forgetful (_: (buildsOf system { }).toplevel);
      "${host}-boots" = test "${host}-boots" {
        node.specialArgs = specialArgsOf system;
        nodes.machine = {
          imports = modulesOf system ++ [ (inQemu system null) ];
          system.name = lib.mkForce "machine";
          # The driver asks for acpi_pm, and the kernel obeys the last word.
          boot.kernelParams = lib.mkAfter [ "clocksource=tsc" ];
        };
        testScript = scenario "helpers" + scenario "any-host";
      };
    };

  hive =
    { flake, hosts }:
    let
      systems = lib.mapAttrs (host: _: systemOf flake host) hosts;
      # A list, and these two values, make it the very system that nixos-rebuild builds.
      # Any other would have to pass a trial of its own.
      node =
        host: deployment:
        modulesOf systems.${host}
        ++ [
          {
            inherit deployment;
            system.nixos = lib.mapAttrs (_: lib.mkDefault) {
              inherit (systems.${host}.config.system.nixos) versionSuffix revision;
            };
          }
        ];
    in
    lib.mapAttrs node hosts
    // {
      meta = {
        nixpkgs = plainPkgsOf flake;
        nodeSpecialArgs = lib.mapAttrs (_: specialArgsOf) systems;
        # One forgotten --on must not restart every line.
        allowApplyAll = false;
      };
    };
}
