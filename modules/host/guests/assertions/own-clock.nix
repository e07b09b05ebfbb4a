# A second program in a NixOS guest's `config` that steers its clock.
{
  lib,
  guest,
  own,
  option,
  require,
  ...
}:

lib.optionals guest.clock.followsHost (
  map (
    name:
    require (!own.config.services.${name}.enable) (option "config.services.${name}.enable") true
      "steers the clock too. Remove it, or set ${option "clock.followsHost"} = false."
  ) (import ../../../lib/time-daemons.nix)
)
