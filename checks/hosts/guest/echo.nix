# A program that sends back what comes through the channel. A scenario starts it from the console.
{
  takt.guests.plc.config =
    { pkgs, ... }:
    let
      echo = pkgs.runCommandCC "testbench-echo" { } ''
        mkdir -p $out/bin
        $CC -O2 -I${../../../pkgs/takt/include} ${../../../pkgs/takt/tests/channel/echo.c} -o $out/bin/testbench-echo
      '';
    in
    {
      environment.systemPackages = [ echo ];
      # Nothing wants it. The rig finds a guest's programs in its units.
      systemd.services.testbench-echo.serviceConfig.ExecStart = "${echo}/bin/testbench-echo";
    };
}
