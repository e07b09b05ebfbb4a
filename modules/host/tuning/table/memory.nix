{ lib, ... }:

let
  inherit (lib) types;
  bandwidth = {
    type = types.nullOr types.int;
    default = null;
    off = null;
    stage = "host";
    isLive = true;
    isInRig = false;
    sets = "`MB` in resctrl's default group";
    cost = "The host's throughput. The audit fails on a processor without bandwidth allocation.";
    findings = [
      "resctrl.host.MB"
      "resctrl.bandwidth"
    ];
  };
in
{
  disableKsm = {
    default = true;
    stage = "host";
    isLive = true;
    undoneBy = {
      options = [ "hardware.ksm.enable" ];
      sysfs = ".*/ksm/run";
    };
    sets = "`ksm/run=0`";
    effect = "No pages are merged, and so none faults when it is written. microvm.nix would turn merging on.";
    cost = "Memory, if other virtual machines run.";
    findings = [ "memory.ksm" ];
  };
  disableKfence = {
    default = true;
    stage = "kernel";
    parameters = _: [ "kfence.sample_interval=0" ];
    sets = "`kfence.sample_interval=0`";
    effect = "The kernel does not guard one of its allocations every 100 ms. Whichever thread makes that allocation, a vCPU's too, has to record its stack and change page tables.";
    cost = "Fewer of the kernel's own memory errors are reported.";
  };
  bypassIommuForHost = {
    default = false;
    stage = "kernel";
    parameters = _: [ "iommu=pt" ];
    sets = "`iommu=pt`";
    effect = "The host's own disks and ports use memory without the IOMMU, and so leave its caches to the guests' cards. Those stay confined.";
    cost = "A faulty or hostile device of the host can reach all memory, the guests' too.";
  };
  cacheWays = {
    type = types.attrsOf types.int;
    default = { };
    example.plc = 4;
    off = { };
    stage = "host";
    isLive = true;
    isInRig = false;
    sets = "A resctrl group for each guest, with its own `L3` mask, or `L2` where only that can be parted";
    effect = "The named guest has this many ways of its cache to itself. The host and the other guests share the rest.";
    cost = "Both have less cache. The audit fails on a processor without cache allocation, or with too few ways.";
    findings = [
      "resctrl.GROUP.L3"
      "resctrl.GROUP.cpus"
      "resctrl.cache"
    ];
  };
  hostBandwidthPercent = bandwidth // {
    example = 30;
    effect = "On Intel, each housekeeping core gets at most this share of its memory bandwidth, rounded up to a step that the processor has.";
  };
  hostBandwidthGBps = bandwidth // {
    example = 4;
    effect = "On AMD, the housekeeping CPUs of each L3 cache together get at most this much memory bandwidth.";
  };
}
