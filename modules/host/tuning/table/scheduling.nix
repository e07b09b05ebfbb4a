{ lib, ... }:

let
  inherit (lib) types;
in
{
  workerBudgetUs = {
    type = types.nullOr types.int;
    default = 10;
    off = null;
    stage = "host";
    # The server's knobs are in debugfs.
    undoneBy.parameters = [
      "debugfs=(off|no-mount)"
      "lockdown=(integrity|confidentiality)"
    ];
    sets = "The fair server's `runtime=0` on the guests' CPUs, `HRTICK_DL`, and `SCHED_DEADLINE` for the kernel's workers there";
    effect = "A kernel worker runs for at most this much of each millisecond on a guest's CPU, 10 to 500, and any other ordinary thread not at all. With null, the [fair server](tuning.md#the-fair-server) gives them 50 ms at a time.";
    cost = "Commands that need every CPU are slower, and rely on `takt watch`. Whoever needs a lock that a throttled worker holds waits a millisecond or more.";
    findings = [
      "cpuN.fair-server"
      "scheduler.budget-timer"
      "threads.workers-without-budget"
      "upkeep.starvation"
    ];
  };
  kernelThreadPriorities = {
    type = with types; attrsOf (nullOr int);
    default = { };
    presets = {
      rcub = 4;
      rcuc = 4;
      irq_work = 2;
      ksoftirqd = 2;
      ktimers = 2;
    };
    example.rcuc = 10;
    off = { };
    stage = "host";
    isLive = true;
    sets = "FIFO priorities of the kernel's threads on each isolated CPU, and of RCU's boosters";
    effect = "They run above the vCPUs, which would starve them and hang the host. The defaults rise with the highest `vcpuPriority`. Null leaves one alone. Mainline 6.12 has no `ktimers`.";
    cost = "When they have work, the guest waits.";
    findings = [
      "cpuN.thread.NAME"
      "thread.rcubN"
    ];
  };
  sysctls = {
    type = with types; attrsOf (nullOr (either int str));
    default = { };
    presets = {
      "kernel.sched_rt_runtime_us" = -1;
      "kernel.timer_migration" = 0;
      "vm.stat_interval" = 10;
    };
    example."kernel.timer_migration" = 1;
    off = { };
    stage = "host";
    isLive = true;
    sets = "Any sysctl, which takt also audits and restores";
    effect = "By default no limit on real-time threads, timers that stay where they were set, and rarer memory statistics. Null leaves one alone.";
    cost = "A runaway real-time thread is not stopped. With `timer_migration=1`, unpinned timers would leave the isolated CPUs: measure both.";
    findings = [ "sysctl.NAME" ];
  };
}
