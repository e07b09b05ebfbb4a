# The services and logins in a NixOS guest's `config`.
{
  lib,
  cfg,
  guest,
  own,
  advise,
  cpuList,
  matches,
  option,
  require,
  ...
}:

let
  inherit (own.config) systemd users;
  system = removeAttrs own [ "options" ];
  units = import ../../../lib/system/units.nix system;
  vcpus = lib.range 0 (lib.length guest.cpus - 1);

  rival =
    name:
    advise (!lib.attrByPath (lib.splitString "." name) false own.config) (option "config.${name}") true
      "rearranges the guest's threads, interrupts or memory under the control program. Remove it.";

  # Each declared unit by its full name, and the units that it starts.
  unitsOf =
    suffix: triggered:
    lib.mapAttrsToList (
      name: unit: {
        name = "${name}.${suffix}";
        starts =
          unit.wants
          ++ unit.requires
          ++ unit.bindsTo
          ++ unit.upholds
          ++ unit.onFailure
          ++ unit.onSuccess
          ++ triggered name unit;
      }
    );
  trigger = section: key: name: unit: [ unit.${section}.${key} or "${name}.service" ];
  declared =
    unitsOf "service" (_: _: [ ]) systemd.services
    ++ unitsOf "target" (_: _: [ ]) systemd.targets
    ++ unitsOf "path" (trigger "pathConfig" "Unit") systemd.paths
    ++ unitsOf "socket" (trigger "socketConfig" "Service") systemd.sockets
    ++ unitsOf "timer" (trigger "timerConfig" "Unit") systemd.timers;
  startersOf =
    name:
    lib.concatMap (key: systemd.units.${name}.${key} or [ ]) [
      "requiredBy"
      "upheldBy"
      "wantedBy"
    ]
    ++ lib.catAttrs "name" (lib.filter (it: lib.elem name it.starts) declared);
  comesWithBoot =
    name:
    name == systemd.defaultUnit
    || matches "(basic|default|local-fs|multi-user|network|network-online|paths|sockets|sysinit|timers)\\.target|.*\\.(device|mount)" name;
  isStarted =
    name:
    lib.any (it: comesWithBoot it.key) (
      builtins.genericClosure {
        startSet = [ { key = name; } ];
        operator =
          it: map (key: { inherit key; }) (lib.optionals (!comesWithBoot it.key) (startersOf it.key));
      }
    );

  # A person or a program may still start it.
  control =
    name:
    let
      service = systemd.services.${name};
      path = "config.systemd.services.${lib.strings.escapeNixIdentifier name}";
      user = toString service.serviceConfig.User or "root";
      hasUser =
        matches "[0-9]*" user
        || service.serviceConfig ? DynamicUser
        || lib.elem user (lib.catAttrs "name" (lib.attrValues users.users));
    in
    [
      # A misspelt name would leave the real service free to start on trial.
      (require (service.serviceConfig ? ExecStart) (option "controlServices") name
        "is no service with an ExecStart in that guest. Use its name in systemd.services."
      )
      (units.requireEnabled false name "keeps a control service from ever starting")
      (advise (isStarted "${name}.service") (option "controlServices") name
        ''is a service that nothing starts at boot. Set ${option path}.wantedBy = [ "multi-user.target" ].''
      )
      (advise hasUser (option "${path}.serviceConfig.User") user
        "is no user of that guest, so the service does not start. Declare it in the guest's users.users."
      )
    ];
in
[
  (map rival (units.balancers ++ [ "hardware.ksm.enable" ]))
  (map control guest.controlServices)
  (units.requirePresentCpus vcpus "A guest counts its vCPUs from 0, whichever host CPUs they have. Choose among ${cpuList.format vcpus}.")
  (units.requireEnabled cfg.gate.enable "takt-agent"
    "leaves the guest mute, so that it can be neither tried nor released"
  )
  (lib.optional (guest.controlServices != [ ]) (
    units.requireEnabled false "takt-released" "keeps the control services from ever starting"
  ))
  (lib.optional guest.health.heartbeat (
    units.requireEnabled false "takt-heartbeat" "makes the guest look frozen to the host"
  ))
  (advise (!guest.polling || guest.ethercat.maxRoundTripUs != null || guest.health.probation.enable)
    (option "polling")
    guest.polling
    "is judged by no trial, since the timer's benchmark does not poll. Set ethercat.maxRoundTripUs, or health.probation.enable with health.cycle."
  )
  (import ../../../lib/system/logins.nix system).checks
]
