{ lib }:

rec {
  # An assertion whose message starts with the option and its value.
  require = assertion: option: value: complaint: {
    inherit assertion;
    message = "${option} = ${lib.generators.toPretty { multiline = false; } value} ${complaint}";
  };

  requireWithin =
    least: most: option: value:
    require (
      least <= value && value <= most
    ) option value "is out of range. Use ${toString least} to ${toString most}.";

  shortened = text: if lib.stringLength text > 64 then "${lib.substring 0 40 text}..." else text;

  # What may work in a way that evaluation cannot see is only warned of. These two go through `verdictsOn`.
  requireIf =
    isCertain: assertion: option: value: complaint:
    require assertion option value complaint // { inherit isCertain; };
  advise = requireIf false;

  # A module's `assertions` and `warnings`, from nested lists of checks.
  verdictsOn =
    checks:
    let
      failed = lib.partition (it: it.isCertain or true) (
        lib.filter (it: !it.assertion) (lib.flatten checks)
      );
    in
    {
      assertions = map (it: { inherit (it) assertion message; }) failed.right;
      warnings = lib.catAttrs "message" failed.wrong;
    };
}
