# The pages of docs/ that are generated from the modules, by file name.
{ lib, host }:

let
  cell = text: lib.replaceStrings [ "\n" "|" ] [ " " "\\|" ] (lib.trim text);
  row = cells: "| ${lib.concatMapStringsSep " | " cell cells} |";

  plainWords = {
    "signed integer or floating point number" = "number";
    "8 bit unsigned integer; between 0 and 255 (both inclusive)" = "integer from 0 to 255";
    "signed integer" = "integer";
    "absolute path" = "path";
    "attribute set" = "set";
    "(submodule)" = "options";
  };
  # A phrase before its own beginning, since the first match wins.
  phrases = lib.reverseList (lib.attrNames plainWords);
  plainType = lib.replaceStrings phrases (map (it: plainWords.${it}) phrases);

  context = {
    inherit lib;
    code =
      text:
      "`${
        lib.concatStringsSep " " (
          lib.filter (it: lib.isString it && it != "") (builtins.split "[[:space:]]+" text)
        )
      }`";
    # A page's prose, with each @name@ replaced.
    fill =
      file: parts:
      lib.replaceStrings (map (it: "@${it}@") (lib.attrNames parts)) (lib.attrValues parts) (
        builtins.readFile file
      );
    table =
      head: rows:
      lib.concatStringsSep "\n" (
        [
          (row head)
          "|${lib.concatMapStrings (_: "---|") head}"
        ]
        ++ map row rows
      );
    # Submodules and all, as NixOS' own manual has them.
    options = map (it: it // { type = plainType it.type; }) (
      lib.filter (it: it.visible && !it.internal) (lib.optionAttrSetToDocList host.options.takt)
    );
    tunings = import ../../modules/host/tuning/table {
      inherit lib;
      inherit (host) config;
    };
  };

  page =
    file: "<!-- Generated from the modules by `make goldens`. Do not edit. -->\n" + import file context;
in
{
  "options.md" = page ./options.nix;
  "tunings.md" = page ./tunings.nix;
}
