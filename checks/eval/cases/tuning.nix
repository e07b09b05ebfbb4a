# The cases of the tunings, the settings that conflict with them, and the stages. machine.nix includes them.
{ lib }:

let
  inherit (import ./together.nix { inherit lib; }) refusedTogether;
  tuning = settings: { takt.tuning = settings; };
  parameter = word: { boot.kernelParams = [ word ]; };
  card.takt.guests.plc.pci = [
    {
      address = "03:00.0";
      id = "5112:2200";
    }
  ];

  rivalOption =
    name:
    lib.nameValuePair "${name} = true would undo" (lib.setAttrByPath (lib.splitString "." name) true);
  rivalParameter =
    word: victim:
    lib.nameValuePair ''boot.kernelParams.* = "${word}" would undo ${victim}'' (parameter word);
  contradiction =
    word: lib.nameValuePair ''boot.kernelParams.* = "${word}" contradicts'' (parameter word);
  rivalFile =
    path:
    lib.nameValuePair "boot.kernel.sysfs.${path} = 1 would undo" {
      boot.kernel.sysfs = lib.setAttrByPath (lib.splitString "." path) 1;
    };

  # What the boot entry of a stage must be, as an assertion of the full system's.
  stageIs =
    config: stage: expected:
    let
      system = config.specialisation.${stage}.configuration;
      inherit (system.takt) plan;
      found = {
        parameters = lib.intersectLists system.boot.kernelParams [
          "processor.max_cstate=1"
          "isolcpus=managed_irq,domain,4"
          "hugepages=1"
        ];
        isLiveTuned = plan.live.sysctls != { } && plan.boot.worker_budget_us != null;
        isPinned = plan.guests.plc.pinned;
      };
      isApart =
        plan.boot.stage == stage
        && plan.gate == null
        && lib.elem "takt.stage=${stage}" system.boot.kernelParams
        && !system.systemd.services.systemd-bless-boot.enable
        && lib.all (it: it.assertion) system.assertions;
    in
    {
      assertion = found == expected && isApart;
      message = "The stage ${stage} is ${builtins.toJSON (found // { inherit isApart; })}";
    };
  rung = count: isHostTuned: {
    parameters = lib.take count [
      "processor.max_cstate=1"
      "isolcpus=managed_irq,domain,4"
      "hugepages=1"
    ];
    isLiveTuned = isHostTuned;
    isPinned = isHostTuned;
  };
  rungs = {
    untuned = rung 0 false;
    firmware = rung 1 false;
    kernel = rung 2 false;
    host = rung 2 true;
    qemu = rung 3 true;
    thesis = rung 3 false // {
      parameters = [
        "processor.max_cstate=1"
        "hugepages=1"
      ];
    };
    peer = rung 3 false // {
      isPinned = true;
    };
  };
in
{
  impossible = {
    tuningValues = refusedTogether {
      "takt.tuning.sysctls.<name> = \"../x\" is not" = tuning { sysctls."../x" = 1; };
      "boot.kernel.sysctl.\"vm.stat_interval\" = 1 is also" = {
        boot.kernel.sysctl."vm.stat_interval" = 1;
      };
      "takt.tuning.kernelThreadPriorities.rcuc = 100 is not a FIFO" = tuning {
        kernelThreadPriorities.rcuc = 100;
      };
      "takt.tuning.kernelThreadPriorities.ksoftirqd = 2 is not above the vcpuPriority 2" = {
        takt.guests.plc.vcpuPriority = 2;
        takt.tuning.kernelThreadPriorities.ksoftirqd = 2;
      };
      "takt.tuning.cacheWays.<name> = \"pcl\" is no guest" = tuning { cacheWays.pcl = 2; };
      "takt.tuning.cacheWays.plc = 0 is out of" = tuning { cacheWays.plc = 0; };
      "takt.tuning.rcuPatienceMs = 5001 is out of" = tuning { rcuPatienceMs = 5001; };
      "takt.tuning.workerBudgetUs = 9 is out of" = tuning { workerBudgetUs = 9; };
      "takt.tuning.workerBudgetUs = 9 needs" = tuning { sysctls."kernel.sched_rt_runtime_us" = null; };
      "takt.tuning.haltPollNs = -1 is out of" = tuning { haltPollNs = -1; };
      "takt.tuning.hostBandwidthPercent = 101 is out of" = tuning { hostBandwidthPercent = 101; };
      "takt.tuning.hostBandwidthGBps = 0 is out of" = tuning { hostBandwidthGBps = 0; };
      "takt.tuning.hostBandwidthGBps = 0 is only for amd" = { };
    };
    amdWithSiblings = refusedTogether {
      "takt.tuning.pinUncore = true is only for intel" = {
        takt.machine.vendor = "amd";
        takt.tuning.pinUncore = true;
      };
      "takt.tuning.hostBandwidthPercent = 30 is only for intel" = tuning { hostBandwidthPercent = 30; };
      "takt.tuning.idle = \"poll-all\" makes" = {
        takt.machine.idleCpus = "5";
        takt.tuning.idle = "poll-all";
      };
      "boot.kernelParams.* = \"nosmt\" would undo takt.machine.idleCpus" = tuning { disableSmt = true; };
      "boot.kernelParams.* = \"mitigations=auto,nosmt\" would undo" = parameter "mitigations=auto,nosmt";
    };
    rivalServices = refusedTogether (
      lib.listToAttrs (
        map rivalOption [
          "hardware.ksm.enable"
          "powerManagement.powertop.enable"
          "security.audit.enable"
          "services.ananicy.enable"
          "services.auto-cpufreq.enable"
          "services.cpupower-gui.enable"
          "services.irqbalance.enable"
          "services.power-profiles-daemon.enable"
          "services.scx.enable"
          "services.system76-scheduler.enable"
          "services.thermald.enable"
          "services.throttled.enable"
        ]
      )
      // {
        "powerManagement.cpuFreqGovernor = \"powersave\" lets" = {
          powerManagement.cpuFreqGovernor = "powersave";
        };
        "powerManagement.cpufreq.max = 800000 would undo" = {
          powerManagement.cpufreq.max = 800000;
        };
        "services.tlp.enable = true would undo" = {
          services.tlp.enable = true;
        };
      }
    );
    # Alone, because its module decides for some of the others.
    tuned = refusedTogether (lib.listToAttrs [ (rivalOption "services.tuned.enable") ]);
    rivalSettings = refusedTogether (
      lib.mapAttrs' rivalParameter {
        "nohz=off" = "takt.tuning.stopTick";
        "notsc" = "takt.tuning.forceTsc";
        "idle=halt" = "takt.tuning.idle";
        "cpuidle.off=1" = "takt.tuning.idle";
        "debugfs=off" = "takt.tuning.workerBudgetUs";
        "lockdown=integrity" = "takt.tuning.workerBudgetUs";
        "pcie_aspm=off" = "takt.tuning.disableAspm";
        "kvm.nx-huge-pages=force" = "takt.tuning.keepHugePagesWhole";
        "intel_iommu=sm_on,off" = "the IOMMU";
        "nointremap" = "the IOMMU";
      }
      // lib.listToAttrs (
        map contradiction [
          "isolcpus=2"
          "hugepages=8"
          "kvm-intel.ple_gap=128"
          "panic=0"
        ]
        ++ map rivalFile [
          "devices.system.clocksource.clocksource0.current_clocksource"
          "devices.system.cpu.cpu4.cpufreq.scaling_governor"
          "devices.system.cpu.cpu4.power.pm_qos_resume_latency_us"
          "devices.system.cpu.cpufreq.boost"
          "devices.system.cpu.intel_uncore_frequency.package_00_die_00.min_freq_khz"
          "devices.system.machinecheck.machinecheck0.check_interval"
          "devices.virtual.workqueue.cpumask"
          "kernel.mm.hugepages.hugepages-1048576kB.nr_hugepages"
          "kernel.mm.ksm.run"
          "module.kvm.parameters.halt_poll_ns"
          "module.kvm.parameters.nx_huge_pages"
          "module.pcie_aspm.parameters.policy"
        ]
      )
      // {
        "boot.kernelParams.* = \"clocksource=hpet\" contradicts" = {
          boot.kernelParams = lib.mkAfter [ "clocksource=hpet" ];
        };
        "boot.kernel.sysctl.\"kernel.nmi_watchdog\" = true would undo" = {
          boot.kernel.sysctl."kernel.nmi_watchdog" = true;
        };
        "takt.tuning.sysctls.\"vm.nr_hugepages\" = 0 would undo" = {
          imports = [ card ];
          takt.tuning = {
            sysctls."vm.nr_hugepages" = 0;
            disableTurbo = true;
            haltPollNs = 0;
            keepHugePagesWhole = true;
            pinUncore = true;
          };
        };
        "systemd.settings.Manager.CPUAffinity = \"0-5\" puts" = {
          systemd.settings.Manager.CPUAffinity = "0-5";
        };
        "systemd.services.historian.serviceConfig.CPUAffinity = [ 3 4 ] puts" = {
          systemd.services.historian.serviceConfig.CPUAffinity = lib.range 3 4;
        };
      }
    );
    replacedKernel = refusedTogether {
      "boot.kernelParams = [ \"quiet\" ] lacks takt's isolcpus" = {
        boot.kernelParams = lib.mkForce [ "quiet" ];
      };
      "boot.kernelPackages = \"linux-" =
        { pkgs, ... }:
        {
          boot.kernelPackages = pkgs.linuxPackages;
        };
    };
  };

  possible = {
    optIns = {
      module.takt.tuning = {
        apicVirtualization = false;
        cacheWays.plc = 4;
        disableMitigations = true;
        disableSmt = true;
        hostBandwidthPercent = 30;
        idle = "poll-all";
        trustTsc = true;
      };
      has = [
        "kvm_intel.enable_apicv=N"
        "nosmt"
        "nospectre_v2"
        "spectre_v2_user=off"
        "idle=poll"
        "tsc=reliable"
      ];
      lacks = [
        "processor.max_cstate=1"
        "tsc=nowatchdog"
      ];
    };
    harmlessNeighbours = {
      module = {
        boot.kernel.sysctl."kernel.nmi_watchdog" = 0;
        boot.kernelParams = lib.mkBefore [
          "clocksource=acpi_pm"
          "hugepagesz=2M"
          "hugepages=64"
          "intel_iommu=igfx_off"
          "kvm-intel.ple_gap=0"
          "panic=1"
          "pcie_aspm=off"
        ];
        takt.toleratedKernelParams = [ "pcie_aspm=off" ];
        systemd.services.historian.serviceConfig.CPUAffinity = "0-3 5";
        # Each of these two is fine once its victim is given up.
        security.audit.enable = true;
        services.thermald.enable = true;
        takt.tuning = {
          disableAudit = false;
          fullSpeed = "none";
        };
      };
      lacks = [
        "audit=0"
        "cpufreq.default_governor=performance"
      ];
    };
    ownWordOnSplitLocks = {
      module = parameter "split_lock_detect=warn";
      warns = [ "boot.kernelParams has split_lock_detect=warn" ];
      has = [ "split_lock_detect=off" ];
    };
    wordsThatADeclarationMayHaveHad = {
      module.boot.kernelParams = [
        "tsc=nowatchdog"
        "kfence.sample_interval=500"
      ];
      warns = [ ''boot.kernelParams.* = "kfence.sample_interval=500" contradicts'' ];
      wordsOf =
        config:
        config.boot.kernelParams
        ++ lib.optional config.systemd.settings.Manager.DefaultIPAccounting "IP accounting";
      has = [
        "tsc=reliable"
        "kfence.sample_interval=0"
      ];
      lacks = [ "IP accounting" ];
    };
    defaultsThatFollow = {
      module.takt = {
        guests.plc.vcpuPriority = 97;
        tuning.sysctls."kernel.sched_rt_runtime_us" = null;
      };
      warns = [ ''takt.tuning.sysctls."kernel.sched_rt_runtime_us" is not -1'' ];
    };
    amdOnTheNewerKernel = {
      module =
        { pkgs, ... }:
        {
          boot.kernelPackages = pkgs.callPackage ../../../pkgs/linux-rt/package.nix {
            baseKernel = pkgs.linux_6_18;
          };
          takt.machine.vendor = "amd";
          takt.tuning = {
            apicVirtualization = true;
            hostBandwidthGBps = 4;
          };
        };
      has = [
        "amd_pstate=disable"
        "kvm.kvmclock_periodic_sync=N"
        "kvm_amd.avic=Y"
        "kvm_amd.pause_filter_count=0"
      ];
      lacks = [ "intel_idle.max_cstate=0" ];
    };
    stages = {
      module =
        { config, ... }:
        {
          takt.stages = lib.attrNames rungs;
          assertions = lib.optionals (config.takt.stage == null) (lib.mapAttrsToList (stageIs config) rungs);
        };
      has = [ "isolcpus=managed_irq,domain,4" ];
    };
  };
}
