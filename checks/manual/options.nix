{
  lib,
  code,
  table,
  options,
  ...
}:

let
  topicOf = option: lib.elemAt option.loc 1;
  shown = value: if value._type == "literalMD" then value.text else code value.text;

  row = prefix: option: [
    (code (lib.removePrefix prefix option.name))
    option.type
    (lib.optionalString (option ? default) (shown option.default))
    (
      lib.trim option.description
      + lib.optionalString (option ? example) " Example: ${shown option.example}"
    )
  ];
  tableOf = prefix: chosen: table [ "Option" "Type" "Default" "Meaning" ] (map (row prefix) chosen);

  prefixes = {
    guests = "takt.guests.<name>.";
    tuning = "takt.tuning.";
    gate = "takt.gate.";
    metrics = "takt.metrics.";
    storage = "takt.storage.";
  };
  isUnder = prefix: option: lib.hasPrefix prefix option.name;
  section = topic: tableOf prefixes.${topic} (lib.filter (isUnder prefixes.${topic}) options);
  others = lib.filter (it: !(prefixes ? ${topicOf it} && isUnder prefixes.${topicOf it} it)) options;
in
''
  # Options

  Import `nixosModules.host` and set the options under `takt`. A CPU list is a string in the kernel's syntax (`"4"`,
  `"2-3,5"`, `"6-N"`, `"2-7:1/2"`) or a list of integers, below 1024. An impossible declaration fails evaluation with the
  option, its value and the remedy.

  ## Machine

  ${tableOf "takt." others}

  ## Guests

  Under `guests.<name>`. See [guests](guests.md).

  ${section "guests"}

  ## Tuning

  Under `tuning`. [Every tuning](tunings.md) says what each one sets, and how it is read back.

  ${section "tuning"}

  ## Boot gate

  Under `gate`. [Rollback](rollback.md) explains the gate. It needs systemd-boot and the systemd initrd.

  ${section "gate"}

  ## Watching

  Under `metrics`. See [watching](watching.md).

  ${section "metrics"}

  Under `storage`.

  ${section "storage"}

  ## Other modules

  | Module | What it adds |
  |---|---|
  | `nixosModules.appliance` | SSH by key only, systemd-networkd, flakes; no fstrim timer, systemd-oomd or NixOS manual |
  | `nixosModules.disk` | The file systems that `takt install` makes, systemd-boot without its editor, and firmware for devices |
  | `nixosModules.iso` | Makes a host a live image for UEFI and BIOS, with root logged in on the console and no gate. With `takt.installer.flake` and `.host` it can install that host |
  | `nixosModules.robot` | Makes the guest `plc` the [example's servo controller](control-program.md) |

  `nix build .#host-iso` builds plantpc's image through nixos-generators. nixpkgs' own builder makes it from the same module:
  `nix build .#nixosConfigurations.plantpc.config.system.build.images.iso`.

  [Your own flake](flake.md) gets an ISO, a VM and checks for each of its hosts from `takt.lib`.
''
