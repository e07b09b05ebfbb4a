# A guest's EtherCAT bus. docs/ethercat.md explains it.
{ config, lib, ... }:

let
  inherit (lib) mkOption types;
in
{
  options.ethercat = {
    enable = mkOption {
      type = types.bool;
      default = false;
      description = "Whether a fieldbus port of this NixOS guest is tuned for EtherCAT, and can be measured.";
    };
    port = mkOption {
      type = types.int;
      default = 0;
      description = "Which port that is: 0 for `fieldbus0`, the first card with `fieldbus = true`.";
    };
    master = mkOption {
      type = types.enum [
        "igh"
        "own"
      ];
      default = "igh";
      description = ''
        `igh` starts IgH's master before the control services. `own` leaves the port to a program
        that brings its master, such as SOEM or ethercrab.
      '';
    };
    driver = mkOption {
      type = types.enum [
        "generic"
        "native"
      ];
      default = if config.flavor == "cobalt" then "native" else "generic";
      defaultText = lib.literalMD ''`"native"` for Cobalt, else `"generic"`'';
      description = ''
        Whether IgH sends through Linux' driver, which suits any card, or through its own, which
        polls the card and uses no interrupt.
      '';
    };
    cycleUs = mkOption {
      type = types.int;
      default = 1000;
      description = "The bus cycle in microseconds. A frame that is not back within it is late.";
    };
    slaves = mkOption {
      type = types.nullOr types.int;
      default = null;
      example = 3;
      description = "How many slaves must answer. Null accepts any number above 0 that does not change.";
    };
    maxRoundTripUs = mkOption {
      type = types.nullOr types.number;
      default = null;
      example = 250;
      description = ''
        The longest round trip of a frame that passes, in microseconds. With it, each trial and the
        acceptance measure the bus, and so need it plugged in.
      '';
    };
    maxJitterUs = mkOption {
      type = types.number;
      default = config.latency.maxUs;
      defaultText = lib.literalMD "`latency.maxUs`";
      description = "How long after its time a frame may be sent, in microseconds.";
    };
  };
}
