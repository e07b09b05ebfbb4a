# What the host and a NixOS guest must both hold to in their systemd units.
{
  lib,
  config,
  # What stands before a NixOS option's name in a message.
  prefix,
}:

let
  inherit (import ../require.nix { inherit lib; }) advise requireIf;
  cpuList = import ../cpus.nix { inherit lib; };

  unitsByKind = with config.systemd; {
    inherit services slices sockets;
    "user.services" = user.services;
  };
  sectionOf = {
    services = "serviceConfig";
    slices = "sliceConfig";
    sockets = "socketConfig";
    "user.services" = "serviceConfig";
  };

  # An empty value drops those before it.
  afterReset =
    value: lib.foldl' (kept: it: if it == "" then [ ] else kept ++ [ it ]) [ ] (lib.toList value);
in
rec {
  # They move threads or interrupts between CPUs, or change their priorities.
  balancers = [
    "services.ananicy.enable"
    "services.irqbalance.enable"
    "services.scx.enable"
    "services.system76-scheduler.enable"
    "services.tuned.enable"
  ];

  cpusIn = value: lib.defaultTo [ ] (cpuList.parse null (toString (afterReset value)));

  # Each unit that sets `key` to a list of CPUs.
  cpuSettings =
    key:
    let
      setting =
        kind: name: unit:
        let
          value = unit.${sectionOf.${kind}}.${key} or null;
        in
        lib.optional (unit.enable && value != null) {
          inherit kind name value;
          option = "${prefix}systemd.${kind}.${lib.strings.escapeNixIdentifier name}.${sectionOf.${kind}}.${key}";
          cpus = cpusIn value;
        };
    in
    lib.flatten (lib.mapAttrsToList (kind: lib.mapAttrsToList (setting kind)) unitsByKind);

  # systemd ignores CPUs that are not there, but a service with an affinity of no others fails to start.
  requirePresentCpus =
    presentCpus: remedy:
    let
      check =
        isFatal: it:
        let
          absent = lib.subtractLists presentCpus it.cpus;
        in
        [
          (requireIf (isFatal && it.kind == "services" && absent == it.cpus) (
            absent == [ ]
          ) it.option it.value "names CPU ${cpuList.format absent}, which is not there. ${remedy}")
          (advise (builtins.match "numa|[-0-9,\"'[:space:]]*" (toString it.value) != null) it.option it.value
            ''is no list that systemd reads. Write numbers and plain ranges, as in "1,3-4".''
          )
        ];
    in
    map (check true) (cpuSettings "CPUAffinity") ++ map (check false) (cpuSettings "AllowedCPUs");

  requireEnabled =
    isCertain: service: consequence:
    requireIf isCertain config.systemd.services.${service}.enable
      "${prefix}systemd.services.${lib.strings.escapeNixIdentifier service}.enable"
      false
      "${consequence}. Remove it.";
}
