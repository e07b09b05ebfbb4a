{
  lib,
  code,
  fill,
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
fill ./options.md {
  machine = tableOf "takt." others;
  guests = section "guests";
  gate = section "gate";
  metrics = section "metrics";
  storage = section "storage";
}
