{
  lib,
  code,
  table,
  tunings,
  ...
}:

let
  shown = value: code (lib.generators.toPretty { multiline = false; } value);
  row = name: it: [
    "${code name} = ${shown (it.presets or it.default)}"
    it.sets
    it.effect
    it.cost
    "${if it.isLive then "switch" else "reboot"}; ${it.stage}"
    (if it.findings == [ ] then "The command line" else lib.concatMapStringsSep ", " code it.findings)
    (if it.isInRig then "rig" else "tree")
  ];
  section = topic: ''
    ## ${topic.title}

    ${table [
      "Option and default"
      "Sets"
      "Effect"
      "Cost"
      "Change; stage"
      "Read back"
      "Test"
    ] (lib.mapAttrsToList row topic.tunings)}
  '';
in
''
  # Every tuning

  The options are under `takt.tuning`, for Intel and AMD and for Linux 6.12 and 6.18. [Tuning](tuning.md) explains the firmware, the fair
  server and the stages. In the tables:

  - **Change** is what it takes to change the option, and **stage** the first [stage](tuning.md#stages) that has it.
  - **Read back** names the findings of `takt audit`. Where the kernel shows no effect in a file, `kernel.missing-parameters` checks the command line.
  - **Test** is `rig` if the emulated PC has the knob. The scenario `tunings` then undoes each live one and sees the audit name it. It is `tree` if only
    made-up sysfs trees test it, written from the kernel's source. Intel's parameters are all `tree`. None has run on real hardware.

  ${lib.concatMapStringsSep "\n" section tunings.topics}
  ## From the declaration

  | Option | Sets | Effect | Cost | Read back |
  |---|---|---|---|---|
  | A guest's `cpus`, `machine.idleCpus` | `isolcpus=domain` | No load balancing onto those CPUs | The host loses them | `cpu.isolated`, `cpu.shared-cores` |
  | The same | `irqaffinity`, `default_smp_affinity`, and each interrupt's own | Interrupts go to housekeeping CPUs. `takt watch` moves those that come later | None | `irq.default-affinity`, `irq.on-isolated-cpus` |
  | The same | `systemd.cpu_affinity`, and each stray thread's own | So do all services | None | `threads.on-isolated-cpus` |
  | A guest's `memoryMiB` | `hugepages` of 1 GiB | No page faults, and few TLB misses | The host loses that memory | `memory.huge-pages` |
  | `machine.vendor = "intel"` | `intel_iommu=on` | VFIO needs it. AMD's is on by default | Slower DMA for the host | `iommu` |
  | `gate.enable` | `efi=runtime` | The boot counter can be read | A call into the firmware can stall every CPU | The command line |

  ## QEMU and the guest

  The options are under `takt.guests.<name>`. [Guests](guests.md) has the details, and the audit's `guest.…` findings read them back.

  | Option | Sets | Effect | Cost |
  |---|---|---|---|
  | `cpus`, `vcpuPriority` | Each vCPU alone on its CPU, at FIFO; QEMU's other threads on housekeeping CPUs | The host's work does not preempt a vCPU, and a vCPU does not starve its own disk | None |
  | `memoryMiB`, `pageSize`, `numaNode` | A hugetlb backend, `prealloc`, `mem-lock=on`, `mem-merge=off` | No page faults | The host loses that memory |
  | Always | `-cpu host,invtsc=on,tsc-deadline=on,pmu=off,kvm-hint-dedicated=on` | A stable TSC and its timer; no counters to switch, and no paravirtual spinlocks | No migration, and no `perf` counters in the guest |
  | `idle` | `idle=poll` in the guest, or `cpu-pm=on` and no MWAIT | No exits when the guest is idle | Power; with `cpu-pm`, KVM drops the VMX preemption timer |
  | On AMD | `kvm-pit.lost_tick_policy=discard` | KVM may use AVIC; see `apicVirtualization` | A guest that counts PIT ticks loses time |
  | `isolatedVcpus` | `isolcpus` and `irqaffinity` in the guest, which keeps its tick | The guest's own services stay off those vCPUs | The guest needs a vCPU for them |
  | `pci`, `interrupts.cpus`, `interrupts.priority` | VFIO by address; the CPU and priority of the card's interrupt threads | The card's interrupts do not wait for the host's | On the guest's CPU, each one preempts the vCPU |
  | `interfaces`, `shares` | Devices that QEMU serves on housekeeping CPUs | They stay off the real-time path | They are not real-time |

  ## Declined

  | Setting | From | Why |
  |---|---|---|
  | `intel.max_cstate`, `processor_idle.max_cstate`, `lapic_timer_advance_ns`, `amd_iommu=on` | Thesis, guides | The kernel has no such parameters |
  | `nohz=on` | Thesis, TuneD | It is the default |
  | `no_timer_check` | Thesis | It skips one test at boot, and does nothing later |
  | `rdt=l3cat` | Thesis | It partitions nothing; `cacheWays` does |
  | All of QEMU at FIFO 99 on one CPU | Thesis | The vCPU starves its own disk, and the host's kernel threads |
  | `nohlt`, `xeno_hal.smi`, `xenomai.smi` in the guest | Thesis | The first two do not exist there, and no guest can mask the host's SMIs. `takt qualify` looks for those |
  | `threadirqs`, `schedstats=enable` in the guest | Thesis | The first does not touch real-time handlers, and the second only adds overhead |
  | `kvm.pi_inject_timer` | KVM's parameters | `stopTick` turns it on by itself. It saves an exit only with APICv, `halt-in-guest` and `kernel.timer_migration = 1`, and a guest's timer then waits for a housekeeping CPU |

  ## TuneD's realtime-virtual-host

  This is all that the profile sets in TuneD 2.20, with the three that it includes, and the two RCU parameters of later versions.

  | TuneD | Here |
  |---|---|
  | `isolcpus`, `irqaffinity`, moving threads and interrupts, irqbalance's banned CPUs | From the declaration, and `isolateManagedIrqs`. irqbalance is refused |
  | `nohz_full`, `rcu_nocbs`, `skew_tick` | `stopTick`, `offloadRcu`, `skewTicks` |
  | `rcu_normal_after_boot`, `nohz_full_patience_delay` | `disableExpeditedRcu`, `rcuPatienceMs` |
  | `nosoftlockup`, `kernel.nmi_watchdog` | `disableLockupDetectors` |
  | `tsc=reliable` | `trustTsc`, off by default. `forceTsc` removes the same timer |
  | `intel_pstate=disable`, `governor`, `min_perf_pct` | `disablePstateDriver`, `fullSpeed`. The last is a knob of the disabled driver |
  | `force_latency` | `limitCStates`, `idle` |
  | Priorities of `ksoftirqd`, `ktimers`, `rcuc`, `rcub` | `kernelThreadPriorities`, with the same values |
  | `kernel.sched_rt_runtime_us`, `kernel.timer_migration`, `vm.stat_interval` | `sysctls`, with the same values |
  | Workqueue masks | `confineWorkqueues`. The global mask bounds every other one |
  | `ignore_ce` | `ignoreCorrectedErrors` |
  | `ksm/run=2` | `disableKsm`. Nothing was merged, so nothing needs unmerging |
  | `kvmclock_periodic_sync`, `ple_gap` | `disableKvmClockSync`, `disablePauseExits` |
  | `nx_huge_pages=0` | `keepHugePagesWhole`, off by default, because it trusts the guest |
  | `rtentsk` | `holdTimestamps` |
  | `energy_perf_bias` | Declined: reading it back interrupts the guest's CPU, and a fixed frequency leaves it little to steer |
  | `transparent_hugepages`, `kernel.numa_balancing` | Declined: PREEMPT_RT compiles both out |
  | `ktimersoftd`, `ktimer_lockless_check` | Declined: these kernels have neither |
  | `kernel.hung_task_timeout_secs=600` | Declined: it only delays the report of starvation |
  | Fewer network queues (`channels`) | Declined: changing them drops the link, and their interrupts are moved anyway |
  | `busy_read`, `busy_poll`, `tcp_fastopen`, `dirty_ratio`, `dirty_background_ratio`, `swappiness` | Declined: they serve the host's own sockets and disk, and a guest's memory is locked. `sysctls` can set them |
''
