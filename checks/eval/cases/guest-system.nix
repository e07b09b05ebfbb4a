# A NixOS guest's own `config`, in the form of machine.nix.
{ lib }:

let
  together = import ./together.nix { inherit lib; };
  # Each message begins with the guest's options, and each module is the guest's declaration.
  ofGuest =
    name:
    lib.mapAttrs' (
      start: guest: lib.nameValuePair "takt.guests.${name}.${start}" { takt.guests.${name} = guest; }
    );
  refused = cases: together.refusedTogether (ofGuest "plc" cases);
  warned = cases: together.warnedTogether (ofGuest "plc" cases);

  own = module: { config = module; };
  microvm = settings: own { microvm = settings; };
  parameter = word: own { boot.kernelParams = [ word ]; };
  kernel =
    choose:
    own (
      { pkgs, ... }:
      {
        boot.kernelPackages = choose pkgs;
      }
    );
  control = name: service: {
    controlServices = [ name ];
    config.systemd.services.${name} = {
      script = "true";
    }
    // service;
  };
  atBoot =
    name: serviceConfig:
    control name {
      inherit serviceConfig;
      wantedBy = [ "multi-user.target" ];
    };
in
{
  impossible = {
    cobaltAgainstItself = refused {
      "config.boot.kernelPackages = \"linux-rt-" = kernel (pkgs: pkgs.linuxPackages-rt);
      "config.boot.kernelParams.* = \"xenomai.state=disabled\" leaves" =
        parameter "xenomai.state=disabled";
      "config.boot.kernelParams.* = \"notsc\" takes" = parameter "notsc";
      "config.boot.kernelParams.* = \"clocksource=hpet\" contradicts" = own {
        boot.kernelParams = lib.mkAfter [ "clocksource=hpet" ];
      };
      "config.boot.kernelParams.* = \"idle=poll\" contradicts" = parameter "idle=poll" // {
        idle = "halt";
      };
      "config.boot.kernelParams = [ \"xxx" = microvm {
        kernelParams = [ (lib.strings.replicate 1800 "x") ];
      };
      "config.microvm.hotplugMem = 512 needs" = microvm { hotplugMem = 512; };
      "config.microvm.hypervisor = \"crosvm\" is not" = microvm { hypervisor = "crosvm"; };
      "config.microvm.mem = 4096 is not" = microvm { mem = 4096; };
      "config.microvm.vcpu = 2 is not" = microvm { vcpu = 2; };
      "config.microvm.vsock.cid = 9 is not" = microvm { vsock.cid = 9; };
      "config.microvm.qemu.extraArgs = [ ] lacks" = microvm { qemu.extraArgs = lib.mkForce [ ]; };
      "config.systemd.services.robot.serviceConfig.CPUAffinity = 1 names CPU 1" = atBoot "robot" {
        CPUAffinity = 1;
      };
      "config.systemd.services.takt-agent.enable = false" = own {
        systemd.services.takt-agent.enable = false;
      };
    };
    preemptRtAgainstItself = refused {
      "config.boot.kernelPackages = \"linux-6" = kernel (pkgs: pkgs.linuxPackages_6_12) // {
        flavor = "preempt-rt";
      };
      "config.boot.kernelParams.* = \"isolcpus=2\" competes" = {
        cpus = "3-5";
      };
      "config.boot.kernelParams = [ \"isolcpus=2\" ] lacks takt's idle=poll" = own {
        boot.kernelParams = lib.mkForce [ "isolcpus=2" ];
      };
    };
  };

  possible = {
    doubtfulGuest = warned {
      "config.services.irqbalance.enable = true rearranges" = own { services.irqbalance.enable = true; };
      "config.boot.kernelPackages = \"linux-6" = kernel (
        pkgs: pkgs.linuxPackagesFor (pkgs.linux_6_12.override { extraConfig = "XENOMAI y"; })
      );
      # It isolates the same vCPU as takt's.
      "config.boot.kernelParams.* = \"isolcpus=1\" competes" = parameter "isolcpus=1" // {
        cpus = "4-5";
      };
      "config.boot.kernelParams.* = \"irqaffinity=1\" contradicts" = parameter "irqaffinity=1";
      "config.boot.kernelParams.* = \"nosmp\" leaves" = microvm { kernelParams = [ "nosmp" ]; };
      "config.hardware.ksm.enable = true rearranges" = own { hardware.ksm.enable = true; };
      "config.boot.kernelParams.* = \"single\" makes" = parameter "single";
      "config.systemd.services.takt-released.enable = false" = own {
        systemd.services.takt-released.enable = false;
      };
      "config.microvm.qemu.extraArgs.* = \"-smp\" changes" = microvm {
        qemu.extraArgs = [
          "-smp"
          "4"
        ];
      };
      "ownUser = null leaves" = { };
      "config.microvm.balloon = true can" = microvm { balloon = true; };
      "config.microvm.cpu = \"host\" has no" = microvm { cpu = lib.mkForce "host"; };
      "config.microvm.user = \"nobody\" is" = microvm { user = "nobody"; };
      "config.microvm.qemu.machine = \"pc\" is not" = microvm { qemu.machine = lib.mkForce "pc"; };
      "config.microvm.qemu.machineOpts = { accel = \"tcg\";" = microvm {
        qemu.machineOpts.accel = lib.mkForce "tcg";
      };
      "config.microvm.interfaces.*.type = \"bridge\" needs" = microvm {
        interfaces = [
          {
            type = "bridge";
            id = "plant";
            bridge = "br0";
            mac = "02:00:00:00:00:01";
          }
        ];
      };
      "config.microvm.volumes.*.image = \"/srv/a.img\" is outside" = microvm {
        volumes = [
          {
            image = "/srv/a.img";
            mountPoint = "/a";
            size = 64;
          }
        ];
      };
      "controlServices = \"unwanted\" is a service that nothing starts" = control "unwanted" { };
      "controlServices = \"misspelt\" is a service that nothing starts" = control "misspelt" {
        wantedBy = [ "multiuser.target" ];
      };
      "config.systemd.services.off.enable = false" = control "off" {
        enable = false;
        wantedBy = [ "multi-user.target" ];
      };
      "config.systemd.services.robot.serviceConfig.User = \"robot\" is no user" = atBoot "robot" {
        User = "robot";
      };
      "config.users.users.root.openssh.authorizedKeys.keys.* = \"key.pub\" is no" = own {
        users.users.root.openssh.authorizedKeys.keys = [ "key.pub" ];
      };
    };

    doubtfulImage = warned {
      "image.extraQemuArguments.* = \"virtio-balloon-pci\" changes" = {
        flavor = "image";
        image.extraQemuArguments = [
          "-device"
          "virtio-balloon-pci"
        ];
      };
      "image.commandLine = \"xxx".image = {
        kernel = "/srv/bzImage";
        commandLine = lib.strings.replicate 2048 "x";
      };
    };

    soundGuest = {
      module.takt = {
        machine.cpus = "0-15";
        toleratedKernelParams = [ "tsc=reliable" ];
        guests.plc = lib.mkMerge [
          {
            cpus = "4-15";
            isolatedVcpus = "1-N:1/2";
            memoryMiB = 2048;
          }
          (parameter "tsc=reliable")
          (parameter "clocksource=kvm-clock")
          (atBoot "robot" {
            CPUAffinity = 11;
            DynamicUser = true;
            User = "robot";
          })
          (control "timed" { startAt = "hourly"; })
          (control "needed" { })
          (control "staged" { wantedBy = [ "line.target" ]; })
          (own {
            systemd.services.robot.requires = [ "needed.service" ];
            systemd.targets.line.wantedBy = [ "multi-user.target" ];
          })
        ];
      };
      wordsOf = config: config.microvm.vms.plc.config.config.boot.kernelParams;
      has = [
        "isolcpus=managed_irq,domain,1-11:1/2"
        "irqaffinity=0-10:1/2"
        "systemd.cpu_affinity=0,2,4,6,8,10"
      ];
    };
  };
}
