# Guests that cannot run. Each message names the option, its value and the remedy.
{
  config,
  lib,
  modulesPath,
  options,
  pkgs,
  ...
}:

let
  cfg = config.takt;
  requirements = import ../../../lib/require.nix { inherit lib; };

  # What each file here gets, to write one guest's assertions with.
  toolsFor = guest: rec {
    inherit
      lib
      config
      cfg
      guest
      modulesPath
      options
      pkgs
      ;
    inherit (requirements)
      advise
      require
      requireIf
      shortened
      ;
    # A NixOS guest's own system.
    own = {
      inherit (config.microvm.vms.${guest.name}.config) config options;
      inherit lib;
      prefix = option "config.";
    };
    cpuList = import ../../../lib/cpus.nix { inherit lib; };
    matches = pattern: text: builtins.match pattern text != null;
    option = path: "takt.guests.${lib.strings.escapeNixIdentifier guest.name}.${path}";
    valueOf = path: lib.getAttrFromPath (lib.splitString "." path) guest.declared;
    requireOf = path: holds: require holds (option path) (valueOf path);
    requireWithin =
      least: most: path:
      requirements.requireWithin least most (option path) (valueOf path);
    isOnce = value: values: lib.count (it: it == value) values == 1;
    others = lib.attrValues (removeAttrs cfg.layout.guests [ guest.name ]);
    namesOf = lib.concatMapStringsSep " and " (it: it.name);

    # It goes into QEMU's and systemd's own syntax, and QEMU's sandbox must show it.
    requireFile =
      path: file:
      lib.optionals (lib.isString file) [
        (require (matches "(/[a-zA-Z0-9._+=@~-]+)+" file) (option path) file
          "is not a plain absolute path. Use only letters, digits and . _ + = @ ~ - between its slashes."
        )
        (require (!matches "/(home|root|tmp|var/tmp|run/user)(/.*)?" file) (option path) file
          "is in a folder that QEMU is kept out of. Move it, for example to /var/lib/takt/images."
        )
      ];
  };

  from =
    guests: files: lib.flatten (map (guest: map (file: import file (toolsFor guest)) files) guests);
  guests = lib.attrValues cfg.layout.guests;

  # These evaluate the guests' own systems, and more of the host's.
  ofSystems = from guests [
    ./systems.nix
    ./channel-group.nix
  ];
  # The full system beside a stage has the same guests, and says it once.
  ofFullSystem =
    from guests [
      ./qemu-arguments.nix
      ./risks.nix
      ./start.nix
    ]
    ++ from (lib.filter (guest: !guest.isImage) guests) [
      ./own-clock.nix
      ./own-machine.nix
    ]
    ++ from (lib.filter (guest: !guest.isImage && guest.realTime) guests) [
      ./own-kernel.nix
      ./own-services.nix
    ];
in
{
  config = lib.mkMerge [
    {
      takt.requirements = from guests [
        ./resources.nix
        ./devices.nix
        ./flavors.nix
        ./channel.nix
        ./ethercat.nix
        ./health.nix
        ./ordinary.nix
        ./ports.nix
      ];
    }
    (lib.mkIf cfg.isValid (
      requirements.verdictsOn (ofSystems ++ lib.optionals (cfg.stage == null) ofFullSystem)
    ))
  ];
}
