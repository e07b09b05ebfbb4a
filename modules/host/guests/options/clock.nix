# Where a NixOS guest gets its time of day. docs/time.md explains it.
{ config, lib, ... }:

let
  inherit (lib) mkOption types;
in
{
  options.clock = {
    followsHost = mkOption {
      type = types.bool;
      default = config.flavor == "nixos";
      defaultText = lib.literalMD "`true` for the flavor `nixos`";
      description = "Whether a NixOS guest [follows the host's clock](time.md), which needs no network.";
    };
    maxSlewPpm = mkOption {
      type = types.int;
      default = 1000;
      description = "By how many parts in a million its clocks may then run fast or slow.";
    };
  };
}
