# What the user declares of a guest. Types are loose, so that assertions can explain a wrong value.
{ lib, ... }:

let
  inherit (lib) mkOption types;
  cpuList = import ../../../lib/cpus.nix { inherit lib; };
  flavors = import ../../../guest/flavors;

  guest = {
    imports = [
      ./channel.nix
      ./clock.nix
      ./devices.nix
      ./ethercat.nix
      ./health.nix
      ./image.nix
      ./lifecycle.nix
      ./ordinary.nix
      ./ports.nix
      ./shapes.nix
      ./xenomai.nix
    ];
    options = {
      flavor = mkOption {
        type = types.enum (lib.attrNames flavors ++ [ "image" ]);
        default = "cobalt";
        description = ''
          NixOS with Xenomai's Cobalt core, with Xenomai's libraries on PREEMPT_RT, or with
          PREEMPT_RT alone; NixOS with its usual kernel, as an [ordinary guest](hmi.md); or a system that was built elsewhere.
        '';
      };
      cpus = mkOption {
        inherit (cpuList) type;
        default = [ ];
        example = "4";
        description = ''
          The host CPUs that the guest has to itself, with one vCPU on each. Only an ordinary guest
          may have none, and then shares the housekeeping CPUs.
        '';
      };
      isolatedVcpus = mkOption {
        type = types.nullOr cpuList.type;
        default = null;
        example = "2-N";
        description = ''
          The vCPUs that a NixOS guest keeps its own services and interrupts away from.
          Null means all but vCPU 0.
        '';
      };
      idle = mkOption {
        type = types.enum [
          "poll"
          "halt-in-guest"
          "halt"
        ];
        default = "poll";
        description = ''
          What an idle vCPU does. Spinning wakes fastest and costs power. `halt-in-guest` stops
          the core without an exit (QEMU's `cpu-pm`), and `halt` returns it to the host.
          An image spins only if its own command line has `idle=poll`.
        '';
      };
      polling = mkOption {
        type = types.bool;
        default = false;
        description = ''
          Whether the control program [polls](control-program.md#a-cycle-with-no-exit) on an isolated
          vCPU that has no tick, and so never leaves the guest. It needs a PREEMPT_RT flavor and two vCPUs.
        '';
      };
      disableMitigations = mkOption {
        type = types.bool;
        default = false;
        description = ''
          Whether a NixOS guest boots with `mitigations=off`. Its system calls and thread switches
          get cheaper, and any of its programs may be able to read all of its memory.
        '';
      };
      vcpuPriority = mkOption {
        type = types.int;
        default = 1;
        description = ''
          The FIFO priority of the vCPU threads. A vCPU never sleeps, so it starves
          each of the kernel's threads on its CPU that is not above it.
        '';
      };
      memoryMiB = mkOption {
        type = types.int;
        default = 1024;
        example = 4096;
        description = "The guest's memory. A real-time guest's is reserved at boot, in whole huge pages.";
      };
      pageSize = mkOption {
        type = types.enum [
          "1G"
          "2M"
        ];
        default = "1G";
        description = "The size of those pages. 2 MiB pages waste less memory, and miss the TLB more often.";
      };
      numaNode = mkOption {
        type = types.nullOr types.int;
        default = null;
        example = 1;
        description = "The NUMA node that the pages come from. Use that of the guest's CPUs and cards.";
      };
      latency.maxUs = mkOption {
        type = types.number;
        default = 50;
        description = "The worst timer latency that passes, in microseconds.";
      };
      latency.periodUs = mkOption {
        type = types.int;
        default = 100;
        description = "The period at which a benchmark's timer fires, in microseconds.";
      };
      controlServices = mkOption {
        type = types.listOf types.str;
        default = [ ];
        example = [ "robot" ];
        description = ''
          A NixOS guest's systemd services that move outputs. They start only once the host's
          system is kept, so never during a trial boot.
        '';
      };
      ownUser = mkOption {
        type = types.nullOr types.bool;
        default = null;
        description = ''
          Whether the guest's QEMU runs as a [user of its own](security.md#each-guests-user), and not as `microvm`.
          Null means yes, unless you give QEMU files or devices in a way that takt cannot follow.
        '';
      };
      config = mkOption {
        type = types.deferredModule;
        default = { };
        example = lib.literalExpression "{ pkgs, ... }: { environment.systemPackages = [ pkgs.ethtool ]; }";
        description = "A NixOS guest's own configuration. microvm.nix's options work here.";
      };
    };
  };

  stageSwitch =
    description:
    mkOption {
      inherit description;
      type = types.bool;
      default = true;
      internal = true;
    };
in
{
  options.takt = {
    guests = mkOption {
      type = types.attrsOf (types.submodule guest);
      default = { };
      description = "The guests, by name. At least one is a real-time guest.";
    };
    machine.nodeMemoryMiB = mkOption {
      type = types.listOf types.int;
      default = [ ];
      example = [
        16384
        16384
      ];
      description = "The memory of each NUMA node, from node 0. With it, evaluation checks the guests' `numaNode`.";
    };
    guestStage = {
      pinned = stageSwitch "Whether vCPUs get isolated CPUs and a real-time priority.";
      tunedQemu = stageSwitch "Whether guests get locked huge pages, and are told that their CPUs are dedicated.";
    };
  };
}
