# Makes a derivation that holds no NixOS system in memory once its path is known.
#
# `nix flake check` evaluates all outputs in one process, and frees nothing that an output can
# still reach: half a gigabyte for each system. So the derivation is made twice. The first gives
# a few strings and is dropped. The second is evaluated only if somebody asks for more.
{ lib }:

let
  # A collection in the middle of a system finds stale words on the stack, and keeps the earlier
  # systems that they point to. Nix cannot be asked to collect between two, so give it cause.
  mebibyte = lib.strings.replicate 1024 (lib.strings.replicate 1024 " ");
  makeGarbage = sizeMiB: lib.foldl' (_: _: "${mebibyte}.") "" (lib.range 1 sizeMiB);
  # Each system is evaluated well down the stack, so that it leaves no such word near the top.
  deepDown =
    depth: value: if depth == 0 then value else builtins.seq (deepDown (depth - 1) value) value;

  summarise =
    derivation:
    let
      summary = {
        names = lib.attrNames derivation;
        strings = {
          inherit (derivation)
            drvPath
            name
            outPath
            outputName
            system
            type
            ;
        };
      };
    in
    builtins.deepSeq summary summary;

  combine = summary: second: lib.genAttrs summary.names (name: second.${name}) // summary.strings;
in
make: builtins.seq (makeGarbage 2048) (combine (deepDown 50 (summarise (make null))) (make null))
