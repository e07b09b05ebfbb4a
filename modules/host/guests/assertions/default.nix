# Guests that cannot run. Each message names the option, its value and the remedy.
{ config, lib, ... }:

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
      ;
    inherit (requirements) require;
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

  from = files: lib.flatten (map (guest: map (file: import file (toolsFor guest)) files) guests);
  guests = lib.attrValues cfg.layout.guests;
in
{
  takt.requirements = from [
    ./resources.nix
    ./devices.nix
    ./flavors.nix
    ./channel.nix
  ];
  # These evaluate the guests' own systems, and more of the host's.
  assertions = lib.mkIf cfg.isValid (from [
    ./systems.nix
    ./channel-group.nix
  ]);

  warnings = lib.mkIf cfg.isValid (
    lib.concatMap (
      guest:
      lib.optional
        (
          !guest.isImage
          && lib.any (it: it.bus == "pci") config.microvm.vms.${guest.name}.config.config.microvm.devices
        )
        "takt.guests.${guest.name}.config.microvm.devices takes whatever card is at an address, unchecked. Use takt.guests.${guest.name}.pci."
    ) guests
  );
}
