# Ordinary guests, ports and time, in the form of machine.nix.
{ lib }:

let
  together = import ./together.nix { inherit lib; };
  ofGuest =
    name: base:
    lib.mapAttrs' (
      start: guest:
      lib.nameValuePair "takt.guests.${name}.${start}" {
        takt.guests.${name} = lib.mkMerge [
          base
          guest
        ];
      }
    );
  linux.flavor = "nixos";
  refusedOfPlc = cases: together.refusedTogether (ofGuest "plc" { } cases);
  refusedOfHmi = cases: together.refusedTogether (ofGuest "hmi" linux cases);
  image = settings: {
    flavor = "image";
    image = settings;
  };
  port = settings: { interfaces = [ ({ bridge = "br0"; } // settings) ]; };
  wordsIn = text: lib.splitString " " (lib.replaceStrings [ "'" "\n" ] [ "" " " ] text);
  unitOf = config: name: wordsIn config.systemd.units."microvm@${name}.service".text;
in
{
  impossible = {
    realTimeClaims = refusedOfHmi {
      "latency.maxUs = 20 is for a real-time" = {
        latency.maxUs = 20;
      };
      "controlServices = [ \"a\" ] is for a real-time" = {
        controlServices = [ "a" ];
      };
      "cpus = \"4\" shares a CPU with guest plc" = {
        cpus = "4";
      };
      "vcpus = 0 is out" = {
        vcpus = 0;
      };
      "limits.cpuWeight = 0 is out" = {
        limits.cpuWeight = 0;
      };
      "memoryMiB = 1 is out" = {
        memoryMiB = 1;
      };
      "screen.listen = \"0.0.0.0:80\" is not" = {
        screen = {
          enable = true;
          listen = "0.0.0.0:80";
        };
      };
      "screen.passwordFile = null would give" = { };
    };
    ordinaryClaims = refusedOfPlc {
      "vcpus = 3 is for an ordinary" = {
        vcpus = 3;
      };
      "screen.listen = \"a\" has no screen" = {
        screen.listen = "a";
      };
      "flavor = \"cobalt\" has no use for image.discs" = {
        image.tpm = true;
      };
      "clock.maxSlewPpm = 1 is out" = {
        clock.maxSlewPpm = 1;
      };
    };
    noRealTime = {
      message = [
        "takt.guests.plc.realTime = false contradicts"
        "takt.guests.*.realTime = false holds"
      ];
      module.takt.guests.plc.realTime = false;
    };
    hmiBeyondMemory = {
      message = "takt.machine.memoryMiB = 8192 cannot hold the guests' 6656 MiB";
      module.takt.guests.hmi = linux // {
        memoryMiB = 5120;
      };
    };
    badPorts = refusedOfPlc {
      "usb.* = { id = null; port = null; } names no" = {
        usb = [ { } ];
      };
      "usb.*.id = \"1,a=b\" is not" = {
        usb = [ { id = "1,a=b"; } ];
      };
      "usb.*.port = \"2\" is not" = {
        usb = [ { port = "2"; } ];
      };
      "usb.* = { id = \"064f:03e9\"; port = null; } is declared more" = {
        usb = [
          { id = "064f:03e9"; }
          { id = "064F:03E9"; }
        ];
      };
      "flavor = \"cobalt\" has a kernel without USB" = { };
      "serialPorts.* = \"/dev/../etc/shadow\" is not" = {
        serialPorts = [ "/dev/../etc/shadow" ];
      };
      "serialPorts.* = \"/dev/ttyS1\" is declared more" = {
        serialPorts = [
          "/dev/ttyS1"
          "/dev/ttyS1"
        ];
      };
      "interfaces.*.address = \"10.0.0.256/24\" is not" = port { address = "10.0.0.256/24"; };
      "interfaces.*.address = \"10.0.0.1/8\" is used twice" = port { address = "10.0.0.1/8"; };
      "interfaces.*.address = \"10.0.0.1/24\" is used twice" = port { address = "10.0.0.1/24"; };
      "interfaces.*.gateway = \"10.0.0.9\" is not" = port { gateway = "10.0.0.9"; };
    };
    badWindows = refusedOfPlc {
      "image.uefi.secureBoot = true needs" = image { uefi.secureBoot = true; };
      "image.disks.*.name = \"a\" has no one source" = image { disks = [ { name = "a"; } ]; };
      "image.disks.*.sizeMiB = 0 makes" = image {
        disks = [
          {
            name = "b";
            sizeMiB = 0;
          }
        ];
      };
      "image.discs.* = \"/home/a.iso\" is in" = image { discs = [ "/home/a.iso" ]; };
      "flavor = \"image\" has no use for clock" = {
        clock.followsHost = true;
      };
    };
    twoClocks = {
      message = [
        "services.timesyncd.enable = true steers"
        "takt.guests.hmi.config.services.chrony.enable = true steers"
        "takt.guests.hmi.ownUser = false leaves"
      ];
      module = {
        services.timesyncd.enable = true;
        takt.time.ptp.interface = "enp1s0";
        takt.guests.hmi = linux // {
          ownUser = false;
          serialPorts = [ "/dev/ttyS1" ];
          config.services.chrony.enable = true;
        };
      };
    };
  };

  possible = {
    windowsAsCobalt = {
      warns = [
        "takt.guests.plc.flavor = \"image\" is taken for a Cobalt"
        "takt.guests.plc.pci.*.gpu = true passes"
        "takt.guests.plc.ownUser = null leaves"
        "takt.gate.managementInterface = \"enp1s0\" is a port"
      ];
      module = {
        networking.bridges.br0.interfaces = [ "enp1s0" ];
        takt.gate.managementInterface = "enp1s0";
        takt.guests.plc =
          port { }
          // image {
            discs = [ "/srv/a.iso" ];
            extraQemuArguments = [
              "-hdb"
              "/srv/b.img"
            ];
          }
          // {
            pci = [
              {
                address = "00:02.0";
                id = "8086:4680";
                gpu = true;
                romFile = "/srv/gop.rom";
              }
            ];
          };
      };
      wordsOf = config: wordsIn config.takt.runners.plc.text ++ unitOf config "plc";
      has = [
        "vfio-pci,host=0000:00:02.0,romfile=/srv/gop.rom"
        "host,migratable=off,invtsc=on,tsc-deadline=on,pmu=off,kvm-hint-dedicated=on,host-phys-bits-limit=39"
      ];
      lacks = [ "--own-user" ];
    };
    hmiOnItsOwnCores = {
      module.takt = {
        time.ptp.interface = "enp1s0";
        guests.hmi = linux // {
          cpus = "2-3";
          memoryMiB = 1500;
        };
      };
      wordsOf =
        config:
        config.boot.kernelParams
        ++ unitOf config "hmi"
        ++ unitOf config "plc"
        ++ lib.attrNames config.systemd.services;
      has = [
        "irqaffinity=0-1,5"
        "nohz_full=4"
        "hugepages=1"
        "Slice=takt_ordinary_3.slice"
        "--own-user"
        "takt-ptp-clock"
      ];
      lacks = [ "takt-release@hmi.service" ];
    };
  };
}
