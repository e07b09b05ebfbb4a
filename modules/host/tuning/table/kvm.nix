{
  config,
  lib,
  byVendor,
  ...
}:

let
  inherit (lib) types;
  # As /sys/module shows it, so that the audit can compare.
  yesOrNo = flag: if flag then "Y" else "N";
in
{
  disableKvmClockSync = {
    default = true;
    stage = "kernel";
    parameters =
      _: lib.optional (config.boot.kernelPackages.kernelOlder "6.19") "kvm.kvmclock_periodic_sync=N";
    sets = "`kvm.kvmclock_periodic_sync=N`, up to Linux 6.18";
    effect = "KVM does not kick each vCPU every five minutes.";
    cost = "A guest that uses kvm-clock does not follow the host's clock corrections.";
    findings = [ "parameter.kvm.kvmclock_periodic_sync" ];
  };
  disablePauseExits = {
    default = true;
    stage = "kernel";
    parameters =
      _:
      byVendor {
        intel = [ "kvm_intel.ple_gap=0" ];
        amd = [ "kvm_amd.pause_filter_count=0" ];
      };
    sets = "`kvm_intel.ple_gap=0` or `kvm_amd.pause_filter_count=0`";
    effect = "No exits while the guest spins.";
    cost = "Other virtual machines that share CPUs waste time on locks.";
    findings = [
      "parameter.kvm_intel.ple_gap"
      "parameter.kvm_amd.pause_filter_count"
    ];
  };
  disableSplitLockDetection = {
    default = true;
    stage = "kernel";
    isInRig = false;
    parameters =
      _:
      byVendor {
        intel = [ "split_lock_detect=off" ];
        amd = [ ];
      };
    sets = "`split_lock_detect=off`, on Intel";
    effect = "The host does not put a vCPU to sleep for 10 ms when its guest makes an atomic access across two cache lines.";
    cost = "Such an access still holds up all cores' memory for a moment, and nothing reports it.";
  };
  timerAdvance = {
    type = types.nullOr types.bool;
    default = true;
    off = null;
    stage = "kernel";
    parameters = flag: [ "kvm.lapic_timer_advance=${yesOrNo flag}" ];
    sets = "`kvm.lapic_timer_advance`";
    effect = "KVM fires a guest's timer early and spins to its deadline, and learns by how much. Null keeps the kernel's choice, which is on.";
    cost = "Up to 5 µs of spinning for each timer.";
    findings = [ "parameter.kvm.lapic_timer_advance" ];
  };
  apicVirtualization = {
    type = types.nullOr types.bool;
    default = null;
    off = null;
    stage = "kernel";
    isInRig = false;
    parameters =
      flag:
      byVendor {
        intel = [ "kvm_intel.enable_apicv=${yesOrNo flag}" ];
        amd = [ "kvm_amd.avic=${yesOrNo flag}" ];
      };
    sets = "`kvm_intel.enable_apicv` or `kvm_amd.avic`";
    effect = "Interrupts reach the guest without an exit. Null keeps the kernel's choice: on for Intel; for AMD off in 6.12, and on from Zen 4 in 6.18. An image gets AVIC only with true, as its PIT then drops missed ticks.";
    cost = "With true, the audit fails on a processor that lacks it. AVIC has errata before Zen 4.";
    findings = [
      "parameter.kvm_intel.enable_apicv"
      "parameter.kvm_amd.avic"
    ];
  };
  haltPollNs = {
    type = types.nullOr types.int;
    default = null;
    example = 0;
    off = null;
    stage = "host";
    isLive = true;
    undoneBy.sysfs = ".*/kvm/parameters/halt_poll_ns";
    sets = "`kvm.halt_poll_ns`";
    effect = "How long a halted vCPU spins before it sleeps. Null keeps the kernel's 200000. It is moot for a guest that polls.";
    cost = "Power when long, and a slower wake-up when short.";
    findings = [ "parameter.kvm.halt_poll_ns" ];
  };
  keepHugePagesWhole = {
    default = false;
    stage = "host";
    isLive = true;
    undoneBy = {
      parameters = [ "kvm\\.nx_huge_pages=.*" ];
      sysfs = ".*/kvm/parameters/nx_huge_pages";
    };
    sets = "`kvm.nx_huge_pages=N`";
    effect = "KVM does not split a guest's huge pages when it runs code from them. It does so only on Intel processors with the iTLB multihit erratum.";
    cost = "A hostile guest can hang such a host. Changing it stalls a running guest once.";
    findings = [ "parameter.kvm.nx_huge_pages" ];
  };
  skipL1dFlush = {
    default = false;
    stage = "kernel";
    isInRig = false;
    parameters =
      _:
      byVendor {
        intel = [ "kvm_intel.vmentry_l1d_flush=never" ];
        amd = [ ];
      };
    sets = "`kvm_intel.vmentry_l1d_flush=never`, on Intel";
    effect = "KVM does not empty the L1 data cache when it enters a guest. It does so only on processors with the L1TF fault, which `lscpu` shows.";
    cost = "On those, a guest can read what the host has left in that cache.";
  };
  disableMitigations = {
    default = false;
    stage = "kernel";
    parameters = _: [
      "nospectre_v2"
      "spectre_v2_user=off"
    ];
    sets = "`nospectre_v2`, `spectre_v2_user=off`";
    effect = "Guest exits get cheaper. The MDS flush stays, and so does that of `skipL1dFlush`.";
    cost = "A guest may be able to read the host's memory.";
    findings = [ "parameter.nospectre_v2" ];
  };
}
