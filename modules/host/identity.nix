# Whose machine this is. Each run records it, and `takt acceptance` prints it.
{ config, lib, ... }:

let
  cfg = config.takt;
  option =
    example: description:
    lib.mkOption {
      inherit example description;
      type = lib.types.nullOr lib.types.str;
      default = null;
    };
  stated = lib.filterAttrs (_: it: it != null) {
    inherit (cfg.identity)
      customer
      machine
      order
      tester
      ;
    serial_number = cfg.identity.serialNumber;
  };
in
{
  options.takt.identity = {
    customer = option "Example Bakery" "The customer that the [acceptance report](acceptance.md) names.";
    order = option "A-1042" "The order that it names.";
    machine = option "Dough press" "The machine that it names.";
    serialNumber = option "DP-0007" "That machine's serial number.";
    tester = option "Test bay 2" "Who tests the machine.";
  };

  # Not in the plan, where an older takt would refuse it. pkgs/takt/src/bench/environment.rs reads it.
  config.environment.etc."takt/identity.json" = lib.mkIf (cfg.enable && stated != { }) {
    text = builtins.toJSON stated;
  };
}
