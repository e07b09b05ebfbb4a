# A guest's module that builds the program in src/ and runs it. See docs/control-program.md.
{
  config,
  ethercat,
  lib,
  pkgs,
  taktGuest,
  utils,
  xenomai,
  ...
}:

let
  inherit (lib) mkOption types;
  cfg = config.services.takt-blink;
  hex =
    default: description:
    mkOption {
      type = types.strMatching "0x[0-9a-fA-F]{1,8}";
      inherit default description;
    };

  folder = taktGuest.shares.retained.mountPoint;
  arguments = with cfg.output; [
    "${folder}/blinks"
    cfg.cycleUs
    (lib.length taktGuest.cpus - 1)
    position
    vendorId
    productCode
    index
    subindex
  ];
in
{
  options.services.takt-blink = {
    src = mkOption {
      type = types.path;
      default = ./src;
      description = "The folder of the program's C files.";
    };
    package = mkOption {
      type = types.package;
      default = pkgs.callPackage ./package.nix {
        inherit (cfg) src;
        inherit ethercat;
        guestXenomai = if taktGuest.flavor == "preempt-rt" then null else xenomai;
      };
      defaultText = "src, built for the guest's flavor";
      description = "The program.";
    };
    cycleUs = mkOption {
      type = types.ints.between 100 1000000;
      default = taktGuest.ethercat.cycleUs;
      description = "The program's cycle.";
    };
    # The defaults are the first output of a Beckhoff EL2004 behind a coupler.
    output = {
      position = mkOption {
        type = types.ints.u16;
        default = 1;
        description = "The slave's place on the bus, from 0.";
      };
      vendorId = hex "0x00000002" "Its vendor id, as `ethercat slaves -v` prints it.";
      productCode = hex "0x07d43052" "Its product code.";
      index = hex "0x7000" "The output's index, as `ethercat pdos` prints it.";
      subindex = hex "0x01" "The output's subindex.";
    };
  };

  config = {
    assertions = [
      {
        assertion = taktGuest.ethercat.master == "igh";
        message = ''takt.guests.${taktGuest.name}: takt-blink needs IgH's master; remove ethercat.master = "own".'';
      }
    ];

    # No restart: after a fault of the bus, a person decides when outputs move again.
    systemd.services.takt-blink = {
      description = "The example that blinks an EtherCAT output";
      wantedBy = [ "multi-user.target" ];
      unitConfig.RequiresMountsFor = folder;
      serviceConfig.ExecStart = "${lib.getExe cfg.package} ${utils.escapeSystemdExecArgs arguments}";
    };
  };
}
