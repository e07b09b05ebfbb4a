{ lib, isolated, ... }:

{
  isolateManagedIrqs = {
    default = true;
    stage = "kernel";
    sets = "`managed_irq` in `isolcpus`";
    effect = "Disk and network queues, which nobody can move later, avoid the isolated CPUs. Without it a guest can starve the host's disk.";
    cost = "None.";
    findings = [ "irq.on-isolated-cpus" ];
  };
  # Memory statistics and the mixing of entropy need no tuning of their own. They reach a CPU only
  # after work or device interrupts there, which the isolation keeps away.
  stopTick = {
    default = true;
    stage = "kernel";
    parameters = _: [ "nohz_full=${isolated}" ];
    undoneBy.parameters = [ "(nohz|highres)=(off|0|[nN])" ];
    sets = "`nohz_full`";
    effect = "No scheduler tick on an isolated CPU while one thread runs there.";
    cost = "Entering the kernel takes longer on those CPUs.";
    findings = [ "cpu.nohz-full" ];
  };
  skewTicks = {
    default = true;
    stage = "kernel";
    parameters = _: [ "skew_tick=1" ];
    sets = "`skew_tick=1`";
    effect = "The CPUs' ticks do not contend for locks.";
    cost = "Power.";
  };
  offloadRcu = {
    default = true;
    stage = "kernel";
    parameters = _: [
      "rcu_nocbs=${isolated}"
      "rcu_nocb_poll"
    ];
    sets = "`rcu_nocbs`, `rcu_nocb_poll`";
    effect = "RCU callbacks run on housekeeping CPUs, whose threads poll and need no waking.";
    cost = "Power.";
  };
  rcuPatienceMs = {
    type = lib.types.nullOr lib.types.int;
    default = 1000;
    off = null;
    stage = "kernel";
    parameters = ms: [ "rcutree.nohz_full_patience_delay=${toString ms}" ];
    sets = "`rcutree.nohz_full_patience_delay`";
    effect = "RCU waits this long, at most 5000, before it disturbs a CPU without a tick.";
    cost = "Longer grace periods, so memory is freed later.";
    findings = [ "parameter.rcutree.nohz_full_patience_delay" ];
  };
  disableExpeditedRcu = {
    default = true;
    stage = "kernel";
    parameters = _: [ "rcupdate.rcu_normal_after_boot=1" ];
    sets = "`rcupdate.rcu_normal_after_boot=1`";
    effect = "After boot, RCU never hurries by interrupting every CPU. PREEMPT_RT does so by itself.";
    cost = "Changing the network or the mounts is slower.";
    findings = [ "parameter.rcupdate.rcu_normal_after_boot" ];
  };
  hideRcuStalls = {
    default = false;
    stage = "host";
    isLive = true;
    sets = "`rcupdate.rcu_cpu_stall_suppress=1`";
    effect = "No stall warnings, as in the thesis.";
    cost = "Starvation goes unreported.";
    findings = [ "parameter.rcupdate.rcu_cpu_stall_suppress" ];
  };
  # They would interrupt an isolated CPU every few seconds.
  disableLockupDetectors = {
    default = true;
    stage = "kernel";
    parameters = _: [
      "nmi_watchdog=0"
      "nosoftlockup"
    ];
    undoneBy.sysctls = "kernel\\.(nmi_|soft_)?watchdog";
    sets = "`nmi_watchdog=0`, `nosoftlockup`";
    effect = "No periodic interrupts that look for hangs.";
    cost = "Hangs are not logged. The hardware watchdog still ends them.";
    findings = [
      "parameter.nmi_watchdog"
      "parameter.nosoftlockup"
    ];
  };
  disableAudit = {
    default = true;
    stage = "kernel";
    parameters = _: [ "audit=0" ];
    undoneBy.options = [ "security.audit.enable" ];
    sets = "`audit=0`";
    effect = "System calls are not audited.";
    cost = "No audit trail.";
  };
  disableIpAccounting = {
    default = true;
    stage = "kernel";
    sets = "systemd's `DefaultIPAccounting=no`";
    effect = "A unit's start loads no BPF programs that count its packets. The kernel interrupts every CPU when it needs more room for such programs, which is rare.";
    cost = "`systemctl status` shows a unit's traffic only if the unit sets `IPAccounting=`.";
    readBack = "None";
  };
  confineWorkqueues = {
    default = true;
    stage = "host";
    isLive = true;
    undoneBy.sysfs = ".*/workqueue/.*cpumask";
    sets = "The `cpumask` of all unbound workqueues, and of `writeback`";
    effect = "The kernel's deferred work stays on housekeeping CPUs.";
    cost = "None.";
    findings = [
      "workqueue.unbound"
      "workqueue.writeback"
    ];
  };
  # The polling would interrupt each CPU every five minutes.
  ignoreCorrectedErrors = {
    default = true;
    stage = "host";
    isLive = true;
    undoneBy.sysfs = ".*/machinecheck/.*/(check_interval|ignore_ce)";
    sets = "Machine checks' `check_interval=0` and `ignore_ce=1`";
    effect = "No polling for hardware errors that were corrected, and on Intel no interrupts for them.";
    cost = "Failing memory goes unseen until an error cannot be corrected.";
    findings = [
      "mce.check_interval"
      "mce.ignore_ce"
    ];
  };
  holdTimestamps = {
    default = true;
    stage = "host";
    isLive = true;
    sets = "A socket with `SO_TIMESTAMP`, held by `takt watch`";
    effect = "The kernel does not interrupt every CPU to patch itself whenever a program, such as an NTP client, asks for packet time stamps.";
    cost = "The host reads its clock for each packet.";
    findings = [ "upkeep.timestamps" ];
  };
  holdFirewallHooks = {
    default = true;
    stage = "host";
    isLive = true;
    sets = "Empty chains in a network namespace of their own, if the firewall is on";
    effect = "The kernel does not interrupt every CPU to patch itself when a reload of the firewall takes a hook's last chain away.";
    cost = "Each packet of the host passes a few more tests.";
    readBack = "None";
  };
  preloadUsbStorage = {
    default = true;
    stage = "kernel";
    sets = "The modules for a USB stick with FAT, loaded at boot";
    effect = "Plugging a stick in loads no module. Each module that loads interrupts every CPU several times.";
    cost = "A little memory.";
    readBack = "None";
  };
  disableSmt = {
    default = false;
    stage = "firmware";
    isInRig = false;
    parameters = _: [ "nosmt" ];
    sets = "`nosmt`";
    effect = "One thread a core, where the firmware cannot turn SMT off. List only the CPUs that stay online in `machine.cpus`. `machine.idleCpus` does the same for just the guests' cores.";
    cost = "The host's throughput.";
    findings = [
      "parameter.nosmt"
      "cpu.shared-cores"
    ];
  };
}
