# The guest plc runs cycle.c, in this version, as its control program.
version:

{
  takt.guests.plc = {
    health.cycle = true;
    controlServices = [ "testbench-cycle" ];
    config =
      { pkgs, ... }:
      let
        cycle = pkgs.runCommandCC "testbench-cycle" { } ''
          mkdir -p $out/bin
          $CC -O2 -I${../../../pkgs/takt/include} ${./cycle.c} -o $out/bin/testbench-cycle
        '';
      in
      {
        systemd.services.testbench-cycle = {
          wantedBy = [ "multi-user.target" ];
          serviceConfig.ExecStart = "${cycle}/bin/testbench-cycle ${version}";
        };
      };
  };
}
