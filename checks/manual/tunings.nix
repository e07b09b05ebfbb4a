{
  lib,
  code,
  fill,
  table,
  options,
  tunings,
  ...
}:

let
  shown = value: code (lib.generators.toPretty { multiline = false; } value);
  valuesOf =
    name:
    let
      option = lib.findFirst (it: it.name == "takt.tuning.${name}") null options;
      example = lib.optionalString (option ? example) ", as in ${code option.example.text}";
    in
    lib.optionalString (option.type != "boolean") " (${option.type}${example})";
  row = name: it: [
    "${code name} = ${it.defaultText or (shown (it.presets or it.default))}${valuesOf name}"
    it.sets
    it.effect
    it.cost
    "${if it.isLive then "switch" else "reboot"}; ${it.stage}"
    (
      if it.findings == [ ] then
        it.readBack or "The command line"
      else
        lib.concatMapStringsSep ", " code it.findings
    )
    (if it.isInRig then "rig" else "tree")
  ];
  section = topic: ''
    ## ${topic.title}

    ${table [
      "Option and default"
      "Sets"
      "Effect"
      "Cost"
      "Change; stage"
      "Read back"
      "Test"
    ] (lib.mapAttrsToList row topic.tunings)}
  '';
in
fill ./tunings.md {
  topics = lib.concatMapStringsSep "\n" section tunings.topics;
}
