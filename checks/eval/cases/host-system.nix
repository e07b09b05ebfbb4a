# The rest of the host's NixOS configuration, in the form of machine.nix.
{ lib }:

let
  inherit (import ./together.nix { inherit lib; }) refusedTogether warnedTogether;
  plc = settings: { takt.guests.plc = settings; };
  service = name: serviceConfig: { systemd.services.${name} = { inherit serviceConfig; }; };
  slice = name: sliceConfig: { systemd.slices.${name} = { inherit sliceConfig; }; };
  keys = list: { users.users.root.openssh.authorizedKeys.keys = list; };
  port = bridge: plc { interfaces = [ { inherit bridge; } ]; };
  parameter = word: { boot.kernelParams = [ word ]; };
  blacklisted = module: { boot.blacklistedKernelModules = [ module ]; };

  # With the checks that an image makes of the host that it installs.
  installed =
    { config, ... }:
    {
      imports = [ ../../../modules/disk.nix ];
      config = lib.mkMerge [
        { fileSystems."/".label = lib.mkForce "nixos"; }
        ((import ../../../modules/lib/require.nix { inherit lib; }).verdictsOn
          (import ../../../modules/iso/installable.nix {
            inherit lib;
            host = config;
            volumeID = "TAKT";
          }).checks
        )
      ];
    };
  encrypted = name: { boot.initrd.luks.devices.${name}.device = "/dev/sda2"; };
  evenCpus = lib.concatMapStringsSep "," (core: toString (2 * core)) (lib.range 0 87);

  # Fills the command line up to `bytes`, with what systemd-boot and NixOS put before the parameters.
  padding =
    bytes:
    { config, ... }:
    let
      hash = "0123456789abcdfghijklmnpqrsvwxyz";
      initrd = ''initrd=\EFI\nixos\${hash}-initrd-linux-rt-${config.boot.kernelPackages.kernel.version}-initrd.efi'';
      init = "init=/nix/store/${hash}-nixos-system-nixos-${config.system.nixos.label}/init";
      spare = words: bytes - lib.stringLength "${initrd} ${init} ${toString words} ";
    in
    {
      options.boot.kernelParams = lib.mkOption {
        apply = words: words ++ [ (lib.strings.replicate (spare words) "x") ];
      };
    };
in
{
  impossible = {
    wrongShapes = refusedTogether {
      "takt.machine.cpus = 6 is not a CPU list, which names" = {
        takt.machine.cpus = 6;
      };
      "takt.machine.idleCpus = [ \"5\" ] is not a CPU list" = {
        takt.machine.idleCpus = [ "5" ];
      };
      "takt.machine.memoryMiB = \"8G\" is not a number" = {
        takt.machine.memoryMiB = "8G";
      };
      "takt.machine.nodeMemoryMiB = 8192 is not a list" = {
        takt.machine.nodeMemoryMiB = 8192;
      };
      "takt.guests.plc.cpus = 3 is not a CPU list" = plc { cpus = 3; };
      "takt.guests.plc.isolatedVcpus = 1 is not a CPU list" = plc { isolatedVcpus = 1; };
      "takt.guests.plc.interrupts.cpus = 2 is not a CPU list" = plc { interrupts.cpus = 2; };
      "takt.guests.plc.memoryMiB = \"1G\" is not a number" = plc { memoryMiB = "1G"; };
      "takt.guests.plc.latency.maxUs = \"50us\" is not a number" = plc { latency.maxUs = "50us"; };
      "takt.guests.plc.controlServices = \"robot\" is not a list" = plc { controlServices = "robot"; };
      "takt.guests.plc.pci = [ \"0000:03:00.0\" ] is not a list of cards" = plc {
        pci = [ "0000:03:00.0" ];
      };
      "takt.guests.plc.pci = [ { address = \"04:00.0\"; } ] is not" = plc {
        pci = [ { address = "04:00.0"; } ];
      };
      "takt.guests.plc.interfaces = { bridge = \"br0\"; } is not" = plc { interfaces.bridge = "br0"; };
      "takt.guests.plc.shares = { data = \"/srv\"; } is not" = plc { shares.data = "/srv"; };
      "takt.guests.plc.image.disks = [ \"/srv/a.img\" ] is not" = plc { image.disks = [ "/srv/a.img" ]; };
    };

    strandedHost = refusedTogether {
      "boot.loader.timeout = null makes" = {
        boot.loader.timeout = null;
      };
      "users.users.root.openssh.authorizedKeys.keys.* = \"~/.ssh/id_ed25519.pub\" is no public key" =
        keys
          [ "~/.ssh/id_ed25519.pub" ];
      "takt.guests.plc.interfaces.*.bridge = \"br0\" is no bridge" = port "br0";
      "boot.kernelParams = [ \"xxx" = padding 2048;
      "boot.initrd.luks.devices.root.device = \"/dev/sda2\" is encrypted" = encrypted "root";
      "fileSystems.\"/\".device = \"/dev/disk/by-uuid/1\" clashes" = {
        imports = [ installed ];
        fileSystems."/" = {
          device = "/dev/disk/by-uuid/1";
          fsType = lib.mkOverride 99 "btrfs";
        };
      };
      "fileSystems.\"/boot\".device = \"/dev/disk/by-uuid/2\" clashes" = {
        fileSystems."/boot" = {
          device = "/dev/disk/by-uuid/2";
          fsType = "ext2";
        };
      };
    };

    misplacedUnits = refusedTogether {
      "systemd.slices.system.sliceConfig.AllowedCPUs = \"0-3,5\" holds guest plc" = slice "system" {
        AllowedCPUs = "0-3,5";
      };
      "systemd.slices.system-microvm.sliceConfig.AllowedCPUs = 4 holds guest plc" =
        slice "system-microvm"
          { AllowedCPUs = 4; };
      "systemd.services.\"microvm@\".serviceConfig.AllowedCPUs = \"0-1\" holds" = service "microvm@" {
        AllowedCPUs = "0-1";
      };
      "systemd.services.logger.serviceConfig.AllowedCPUs = \"4\" puts" = service "logger" {
        AllowedCPUs = "4";
      };
      "systemd.slices.user.sliceConfig.AllowedCPUs = \"4\" puts" = slice "user" { AllowedCPUs = "4"; };
      "systemd.services.hmi.serviceConfig.CPUAffinity = 8 names CPU 8" = service "hmi" {
        CPUAffinity = 8;
      };
    };
  };

  possible = {
    doubtfulHost = warnedTogether {
      "boot.loader.timeout = 3600 keeps" = {
        boot.loader.timeout = 3600;
      };
      "boot.loader.systemd-boot.bootCounting.enable = false" = {
        boot.loader.systemd-boot.bootCounting.enable = lib.mkForce false;
      };
      "boot.kernel.sysctl.\"kernel.panic\" = 0 leaves" = {
        boot.kernel.sysctl."kernel.panic" = 0;
      };
      "boot.kernelParams.* = \"systemd.unit=rescue.target\" makes" =
        parameter "systemd.unit=rescue.target";
      "boot.kernelParams.* = \"maxcpus=4\" leaves" = parameter "maxcpus=4";
      "boot.blacklistedKernelModules.* = \"iTCO_wdt\" may be" = blacklisted "iTCO_wdt";
      "boot.blacklistedKernelModules.* = \"kvm_intel\" can keep" = blacklisted "kvm_intel";
      "systemd.services.takt-apply.enable = false" = {
        systemd.services.takt-apply.enable = false;
      };
      "systemd.services.takt-gate.enable = false" = {
        systemd.services.takt-gate.enable = false;
      };
      "systemd.services.takt-watch.enable = false" = {
        systemd.services.takt-watch.enable = false;
      };
      "microvm.autostart = [ ] lacks guest plc" = {
        microvm.vms.plc.autostart = false;
      };
      # One of these services might make it.
      "takt.guests.plc.interfaces.*.bridge = \"br0\" is no bridge" = port "br0";
      "systemd.services.logger.serviceConfig.AllowedCPUs = \"0-5\" puts" = service "logger" {
        AllowedCPUs = "0-5";
      };
      "systemd.services.hmi.serviceConfig.CPUAffinity = \"5-6\" names CPU 6" = service "hmi" {
        CPUAffinity = "5-6";
      };
      "systemd.services.web.serviceConfig.CPUAffinity = \"0-3:1/2\" is no list" = service "web" {
        CPUAffinity = "0-3:1/2";
      };
      "systemd.slices.empty.sliceConfig.AllowedCPUs = \"4\" puts" = slice "empty" { AllowedCPUs = "4"; };
      "systemd.slices.system.sliceConfig.StartupAllowedCPUs = \"0-3\" holds" = slice "system" {
        StartupAllowedCPUs = "0-3";
      };
      "systemd.user.services.clock.serviceConfig.CPUAffinity = 4 puts" = {
        systemd.user.services.clock.serviceConfig.CPUAffinity = 4;
      };
      "users.users.root.openssh.authorizedKeys.keys.* = \"ssh-ed25519 AAAA... me\" is no" = keys [
        "ssh-ed25519 AAAA... me"
      ];
      "users.users.root.openssh.authorizedKeys.keyFiles.* = " = {
        services.openssh.enable = true;
        users.users.root.openssh.authorizedKeys.keyFiles = [ ./together.nix ];
      };
      "boot.initrd.luks.devices.<name> = \"data\" may ask" = encrypted "data";
      "boot.initrd.luks.devices.data.device = \"/dev/sda2\" is encrypted" = installed;
      "fileSystems.\"/srv\".device = \"/dev/mapper/data\" is no partition" = {
        fileSystems."/srv" = {
          device = "/dev/mapper/data";
          fsType = "ext4";
        };
      };
      "swapDevices.*.device = \"/dev/sda3\" is no partition" = {
        swapDevices = [ { device = "/dev/sda3"; } ];
      };
      "boot.resumeDevice = \"/dev/sda3\" is no partition" = {
        boot.resumeDevice = "/dev/sda3";
      };
    };

    attendedHost = warnedTogether {
      "boot.loader.timeout = null makes" = {
        boot.loader.timeout = null;
        takt.gate.enable = false;
      };
      "users.users.root.openssh.authorizedKeys.keys.* = \"/root/key.pub\" is no" = keys [
        "/root/key.pub"
        "ssh-ed25519 AAAAC3Nz"
      ];
      "takt.guests.plc.interfaces.*.bridge = \"docker0\" is no bridge" = {
        imports = [ (port "docker0") ];
        virtualisation.docker.enable = true;
      };
    };

    soundHost = {
      module = {
        imports = [
          installed
          (padding 2047)
          (keys [
            "# The night shift"
            ''from="10.0.0.0/8",command="takt status" sk-ssh-ed25519@openssh.com AAAAGnNr= me''
          ])
          (plc {
            interfaces = [
              { bridge = "br0"; }
              { bridge = "br1"; }
            ];
          })
          (service "microvm@plc" { Slice = "machine-plant.slice"; })
          (slice "machine" { AllowedCPUs = "0,4"; })
          (slice "system" { AllowedCPUs = "0-3,5"; })
          (service "logger" {
            AllowedCPUs = [
              "4"
              ""
              "0-1"
            ];
          })
          (blacklisted "kvm_amd")
        ];
        networking.bridges.br0.interfaces = [ ];
        systemd.network.netdevs."10-plant".netdevConfig = {
          Kind = "bridge";
          Name = "br1";
        };
        swapDevices = [ { device = "/var/swap"; } ];
        fileSystems."/srv" = {
          label = "archive";
          fsType = "ext4";
          options = [ "nofail" ];
        };
      };
      wordsOf =
        config: lib.attrNames (lib.filterAttrs (_: it: it.updateMicrocode or false) config.hardware.cpu);
      has = [ "intel" ];
      lacks = [ "amd" ];
    };

    serverWithEveryOddCpuIdle = {
      # The same CPUs as takt's, written out.
      module.boot.kernelParams = [ "irqaffinity=${evenCpus}" ];
      module.takt = {
        machine = {
          cpus = "0-191";
          idleCpus = "1-N:1/2";
        };
        guests.plc.cpus = "176-190:1/2";
      };
      has = [
        "isolcpus=managed_irq,domain,1-173:1/2,175-191"
        "nohz_full=1-173:1/2,175-191"
        "rcu_nocbs=1-173:1/2,175-191"
        "irqaffinity=0-174:1/2"
        "systemd.cpu_affinity=${evenCpus}"
      ];
    };
  };
}
