# EtherCAT, its example, and a CPU for interrupts, in the form of cases.nix.
{ lib }:

let
  plc = settings: { takt.guests.plc = settings; };
  card = address: {
    inherit address;
    id = "8086:1533";
    fieldbus = true;
  };
  withBus = settings: {
    imports = [ (plc settings) ];
    takt.guests.plc = {
      pci = lib.mkForce [ (card "0000:03:00.0") ];
      ethercat.enable = true;
    };
  };
  blinking = flavor: {
    imports = [
      ../../../guests/blink
      (withBus { flavor = lib.mkForce flavor; })
    ];
  };
  guestOf = config: config.microvm.vms.plc.config.config;
  wordsOf =
    config:
    let
      guest = guestOf config;
      inherit (guest.systemd.services) takt-ethercat takt-blink;
      inherit (guest.boot) blacklistedKernelModules extraModulePackages;
      library = lib.findFirst (it: it.pname or "" == "ethercat") null guest.environment.systemPackages;
      words = text: lib.splitString " " (builtins.unsafeDiscardStringContext text);
    in
    builtins.seq config.takt.runners.plc.drvPath (
      words takt-ethercat.serviceConfig.ExecStart
      ++ map (it: "master:${it}") takt-ethercat.after
      ++ map (it: "program:${it}") takt-blink.requires
      ++ map (it: "library:${it}") library.configureFlags
      ++ map (it: "module:${it}") (lib.head extraModulePackages).configureFlags
      ++ map (it: "blacklist:${it}") blacklistedKernelModules
      ++ words guest.services.takt-blink.package.buildCommand
    );
  refused = messages: module: {
    inherit module;
    message = map (message: "takt.guests.${message}") messages;
  };
in
{
  impossible = {
    busMistakes =
      refused
        [
          "plc.ethercat.port = 1 is no port of this guest, which has 1 card"
          ''plc.ethercat.driver = "generic" would call Linux''
          "plc.ethercat.cycleUs = 50 is out of"
          "plc.ethercat.slaves = 0 is out of"
          "plc.ethercat.maxRoundTripUs = 250 does not fit the cycle"
          "plc.ethercat.maxJitterUs = 0 cannot be met"
          ''plc.interrupts.cpus = "0" cannot be isolated''
          "io.ethercat.maxRoundTripUs = 250 would never be checked"
          "io.interrupts.isolate = true has no CPU"
          "old.ethercat.enable = true is for a NixOS guest"
        ]
        {
          imports = [
            (withBus {
              flavor = lib.mkForce "cobalt";
              interrupts = {
                cpus = "0";
                isolate = true;
              };
              ethercat = {
                port = 1;
                driver = "generic";
                cycleUs = 50;
                slaves = 0;
                maxRoundTripUs = 250;
                maxJitterUs = 0;
              };
            })
          ];
          takt.guests.io = {
            cpus = "2";
            ethercat.maxRoundTripUs = 250;
            interrupts.isolate = true;
          };
          takt.guests.old = {
            cpus = "3";
            flavor = "image";
            ethercat.enable = true;
          };
        };
  };

  possible = {
    blinkOnCobaltGoesThroughRtdm = {
      module.imports = [
        (blinking "cobalt")
        (plc { config.boot.kernelModules = [ "rt_igc" ]; })
      ];
      inherit wordsOf;
      has = [
        "start-native"
        "master:takt-released.service"
        "program:takt-ethercat.service"
        "library:--enable-rtdm"
        "module:--enable-rtdm"
        "module:--enable-igb=yes"
        "module:--disable-generic"
        "blacklist:rt_igb"
        "-lethercat_rtdm"
      ];
      lacks = [
        "blacklist:rt_igc"
        "blacklist:igc"
      ];
    };
    blinkOnMercuryGoesThroughLinux = {
      module = blinking "mercury";
      inherit wordsOf;
      has = [
        "start-generic"
        "--slaves"
        "-lethercat"
        "--posix"
      ];
      lacks = [ "module:--enable-rtdm" ];
    };
    anOwnMasterGetsThePortAndAnInterruptCpu = {
      module = withBus {
        ethercat.master = "own";
        interrupts = {
          cpus = "2";
          isolate = true;
        };
      };
      wordsOf =
        config:
        lib.attrNames (guestOf config).systemd.services
        ++ map (it: "isolated:${toString it}") config.takt.plan.boot.isolated_cpus;
      has = [
        "takt-ethercat-port"
        "isolated:2"
      ];
      lacks = [ "takt-ethercat" ];
    };
  };
}
