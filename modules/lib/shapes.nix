# Values of the wrong shape, as assertions. The module system would throw, and name no remedy.
{ lib }:

let
  inherit (import ./require.nix { inherit lib; }) require;

  isComplete =
    type: value:
    value ? imports
    || value ? config
    || lib.all (name: value ? ${name}) (
      lib.attrNames (lib.filterAttrs (_: it: lib.isOption it && !it ? default) (type.getSubOptions [ ]))
    );

  fits =
    type: value:
    let
      inner = type.nestedTypes;
    in
    # mkIf and its kin are left to the module system.
    value ? _type
    || {
      either = fits inner.left value || fits inner.right value;
      nullOr = value == null || fits inner.elemType value;
      listOf = lib.isList value && lib.all (fits inner.elemType) value;
      attrsOf = lib.isAttrs value && lib.all (fits inner.elemType) (lib.attrValues value);
      # Any other path would be imported as a module.
      submodule =
        if lib.isString value then
          lib.hasSuffix ".nix" value
        else
          type.check value && (lib.isAttrs value -> isComplete type value);
    }
    .${type.name} or (type.check value);
in
{
  # The failed assertions on an option's definitions, without merging them.
  misfitsOf =
    option: complaint:
    map (value: require false (lib.showOption option.loc) value complaint) (
      lib.filter (value: !fits option.type value) option.definitions
    );
}
