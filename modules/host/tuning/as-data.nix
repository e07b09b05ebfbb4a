# The plan's keys for the active tunings that are data. A takt from before these keys refuses a
# plan that has them, so each is left out while it is empty.
{
  lib,
  tunings,
  values,
}:

let
  asData = lib.filterAttrs (_: it: it ? writes || it ? readsBack) tunings;
  gather =
    key: lib.concatLists (lib.mapAttrsToList (name: it: (it.${key} or (_: [ ])) values.${name}) asData);
  files = key: map (it: it // { value = toString it.value; }) (gather key);
  unlessEmpty = lib.filterAttrs (_: list: list != [ ]);
in
{
  live = unlessEmpty { writes = files "writes"; };
  boot = unlessEmpty {
    reads_back = files "readsBack";
    own_parameters = gather "parameters";
  };
}
