# A machine that nobody can log in to cannot be updated either.
{ config, lib, ... }:

let
  inherit (import ../lib/require.nix { inherit lib; }) verdictsOn;
  logins = import ../lib/system/logins.nix { inherit config lib; };
in
{
  config = lib.mkIf (config.takt.isValid && config.takt.stage == null) (verdictsOn logins.checks);
}
