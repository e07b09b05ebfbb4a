{
  lib,
  code,
  fill,
  table,
  tunings,
  ...
}:

let
  shown = value: code (lib.generators.toPretty { multiline = false; } value);
  row = name: it: [
    "${code name} = ${it.defaultText or (shown (it.presets or it.default))}"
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
