# Declarations, each a change to `base`, and what evaluation must make of them.
{ lib }:

let
  tuningCases = import ./tuning.nix { inherit lib; };
  monitoringCases = import ./monitoring.nix { inherit lib; };
  plc = settings: { takt.guests.plc = settings; };
  refused = message: module: { inherit message module; };
  idle = cpus: { takt.machine.idleCpus = cpus; };
  card = address: id: plc { pci = [ { inherit address id; } ]; };
in
{
  base = {
    nixpkgs.hostPlatform = "x86_64-linux";
    boot.loader.systemd-boot.enable = true;
    fileSystems."/" = {
      label = "root";
      fsType = "ext4";
    };
    system.stateVersion = "26.11";
    takt = {
      enable = lib.mkDefault true;
      machine = lib.mapAttrs (_: lib.mkDefault) {
        vendor = "intel";
        cpus = "0-5";
        memoryMiB = 8192;
      };
      guests.plc.cpus = lib.mkDefault "4";
    };
  };

  impossible = {
    machineCpusUnreadable = refused ''takt.machine.cpus = "six" is not a CPU list'' {
      takt.machine.cpus = "six";
    };
    machineWithoutCpu0 = refused ''takt.machine.cpus = "1-5" lacks CPU 0'' {
      takt.machine.cpus = "1-5";
    };
    idleUnreadable = refused ''takt.machine.idleCpus = "5-" is not a CPU list'' (idle "5-");
    idleCpu0 = refused ''takt.machine.idleCpus = "0-3,5" includes CPU 0'' (idle "0-3,5");
    idleAbsent = refused "takt.machine.idleCpus = [ 10 ] names CPU 10" (idle [ 10 ]);
    idleInGuest = refused ''takt.machine.idleCpus = "4-5" includes CPU 4'' (idle "4-5");
    noGuest = refused "takt.guests = { } declares no guest" { takt.guests = lib.mkForce { }; };
    noMemoryForHost = refused "takt.machine.memoryMiB = 8192 cannot hold" (plc {
      memoryMiB = 7168;
    });
    guestName = refused ''takt.guests.<name> = "a b" is not a valid name'' {
      takt.guests."a b".cpus = "3";
    };
    fallingRange = refused ''takt.guests.plc.cpus = "5-4" is not a list'' (plc {
      cpus = "5-4";
    });
    hugeRange = refused ''takt.guests.plc.cpus = "1-999999" is not a list'' (plc {
      cpus = "1-999999";
    });
    negativeCpu = refused "takt.guests.plc.cpus = [ -1 ] is not a list" (plc {
      cpus = [ (-1) ];
    });
    cpu0 = refused ''takt.guests.plc.cpus = "0-1" includes CPU 0'' (plc {
      cpus = "0-1";
    });
    absentCpu = refused "takt.guests.plc.cpus = [ 6 ] names CPU 6" (plc {
      cpus = [ 6 ];
    });
    sharedCpu = refused ''takt.guests.plc.cpus = "4" shares a CPU with guest hmi'' {
      takt.guests.hmi.cpus = "3-4";
    };
    partPage = refused "takt.guests.plc.memoryMiB = 1500 is not a whole" (plc {
      memoryMiB = 1500;
    });
    vcpuPriority = refused "takt.guests.plc.vcpuPriority = 0 is out of" (plc {
      vcpuPriority = 0;
    });
    limit = refused "takt.guests.plc.latency.maxUs = 0 cannot" (plc {
      latency.maxUs = 0;
    });
    period = refused "takt.guests.plc.latency.periodUs = 5 is out of" (plc {
      latency.periodUs = 5;
    });
    pciAddress = refused ''takt.guests.plc.pci.*.address = "03:00.0,x=y" is not'' (
      card "03:00.0,x=y" "5112:2200"
    );
    pciId = refused ''takt.guests.plc.pci.*.id = "varan" is not'' (card "03:00.0" "varan");
    cardTwice = refused ''takt.guests.plc.pci.*.address = "03:00.0" is declared more than once'' {
      imports = [
        (card "03:00.0" "5112:2200")
        (card "0000:03:00.0" "5112:2200")
      ];
    };
    controlTypo = refused ''takt.guests.plc.controlServices = "robto" is no service'' (plc {
      controlServices = [ "robto" ];
    });
    gateWithoutSystemdBoot = refused "boot.loader.systemd-boot.enable = false leaves" {
      boot.loader.systemd-boot.enable = lib.mkForce false;
    };
    gateWithScriptedInitrd = refused "boot.initrd.systemd.enable = false leaves" {
      boot.initrd.systemd.enable = false;
    };
    gateDuration = refused "takt.gate.durationSeconds = 0 is out of" { takt.gate.durationSeconds = 0; };
    gateTries = refused "takt.gate.tries = 0 is out of" { takt.gate.tries = 0; };
    gateTimeout = refused "takt.gate.startTimeoutSeconds = 0 is out of" {
      takt.gate.startTimeoutSeconds = 0;
    };
    gateWatchdog = refused "takt.gate.watchdogSeconds = 1 is out of" { takt.gate.watchdogSeconds = 1; };
    gateCheck = refused "takt.gate.checks.mine = [ ] is no command" { takt.gate.checks.mine = [ ]; };
    share = refused ''takt.guests.plc.config.microvm.shares = [ "data" ] would'' (plc {
      config.microvm.shares = [
        {
          tag = "data";
          source = "/srv/data";
          mountPoint = "/data";
        }
      ];
    });
  }
  // tuningCases.impossible
  // monitoringCases.impossible;

  possible =
    tuningCases.possible
    // monitoringCases.possible
    // {
      off = {
        module.takt.enable = false;
        lacks = [ "skew_tick=1" ];
      };
      twoGuestsInKernelSyntax = {
        module.takt = {
          machine.cpus = "0-39";
          guests.plc.cpus = "38-N";
          guests.hmi = {
            cpus = "2-7:1/2";
            flavor = "preempt-rt";
            memoryMiB = 3072;
          };
        };
        has = [
          "isolcpus=managed_irq,domain,2,4,6,38-39"
          "irqaffinity=0-1,3,5,7-37"
          "hugepages=4"
        ];
        lacks = [
          "nospectre_v2"
          "idle=poll"
        ];
      };
      idleSibling = {
        module = idle "N";
        has = [
          "isolcpus=managed_irq,domain,4-5"
          "irqaffinity=0-3"
        ];
      };
    };
}
