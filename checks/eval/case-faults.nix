# For each case, what is wrong with it. An impossible declaration must be refused for its own reason,
# and a possible one must give the words that it should: kernel parameters, or its own `wordsOf`.
{
  self,
  lib,
  pkgs,
}:

let
  cases = lib.foldl lib.recursiveUpdate { } (
    map (file: import file { inherit lib; }) [
      ./cases/machine.nix
      ./cases/guests.nix
      ./cases/hmi.nix
      ./cases/robot.nix
      ./cases/ethercat.nix
      ./cases/host-system.nix
      ./cases/guest-system.nix
    ]
  );

  configOf =
    module:
    (lib.nixosSystem {
      modules = [
        self.nixosModules.host
        (import ../shared-pkgs.nix pkgs)
        cases.base
        module
      ];
    }).config;
  failuresOf = config: lib.catAttrs "message" (lib.filter (it: !it.assertion) config.assertions);
  unmatched = texts: lib.filter (start: !lib.any (lib.hasPrefix start) texts);

  refusalFaults =
    name: case:
    let
      failures = failuresOf (configOf case.module);
    in
    map (message: "${name}: expected '${message}', got ${builtins.toJSON failures}") (
      unmatched failures (lib.toList case.message)
    );

  acceptanceFaults =
    name: case:
    let
      config = configOf case.module;
      warns = case.warns or [ ];
      parameters = (case.wordsOf or (config: config.boot.kernelParams)) config;
    in
    map (fault: "${name}: ${fault}") (
      failuresOf config
      ++ lib.optional (
        lib.length config.warnings != lib.length warns || unmatched config.warnings warns != [ ]
      ) "warns of ${builtins.toJSON config.warnings}"
      ++ map (it: "lacks ${it}") (lib.subtractLists parameters case.has or [ ])
      ++ map (it: "has ${it}") (lib.intersectLists parameters case.lacks or [ ])
    );
in
lib.mapAttrsToList refusalFaults cases.impossible
++ lib.mapAttrsToList acceptanceFaults cases.possible
