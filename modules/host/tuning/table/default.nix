# Every tuning that is an option, by topic. The options, the kernel's command line, the stages,
# the assertions on conflicting settings and docs/tunings.md all derive from these entries:
#
#   type, default, example   as in mkOption; defaultText is Markdown
#   off          the value that leaves the machine alone
#   stage        the first of the stages that has it
#   isLive       whether a switch changes it; otherwise it takes a reboot
#   parameters   from its value, unless that is `off`, to kernel parameters
#   writes       from its value to the files that `takt apply` sets: [ { id, path, value } ]
#   readsBack    in the same form, the files in which its parameters show
#   undoneBy     NixOS `options`, and patterns of `parameters`, `sysctls` and `sysfs` paths
#   sets, effect, cost, findings or readBack   for the manual
#   isInRig      whether the emulated PC has it; the others are tested on fixture trees
#
# The tunings without `writes` or `readsBack` have keys of their own in the plan, which an older takt knows.
{ config, lib }:

let
  cpuList = import ../../../lib/cpus.nix { inherit lib; };
  context = {
    inherit config lib;
    inherit (config.takt) tuning;
    isolated = cpuList.formatForKernel config.takt.layout.isolatedCpus;
    byVendor = choices: choices.${config.takt.machine.vendor};
  };

  complete =
    tuning:
    {
      type = lib.types.bool;
      off = false;
      isLive = false;
      isInRig = true;
      parameters = _: [ ];
      undoneBy = { };
      findings = [ ];
    }
    // tuning;

  topic = title: file: {
    inherit title;
    tunings = lib.mapAttrs (_: complete) (import file context);
  };
in
rec {
  topics = [
    (topic "Isolation" ./isolation.nix)
    (topic "Scheduling" ./scheduling.nix)
    (topic "Clock, idle states and frequency" ./power.nix)
    (topic "KVM" ./kvm.nix)
    (topic "Cache and memory" ./memory.nix)
  ];
  all = lib.mergeAttrsList (lib.catAttrs "tunings" topics);
  active = lib.filterAttrs (name: it: config.takt.tuning.${name} != it.off) all;
}
