# The kernel and the command line in a NixOS guest's `config`. What its audit is sure to fail is refused.
{
  lib,
  cfg,
  guest,
  own,
  pkgs,
  cpuList,
  matches,
  option,
  requireIf,
  ...
}:

let
  inherit (own.config) boot microvm takt;
  shared = import ../../../lib/system/kernel.nix (
    own
    // {
      ownFolder = ../../../guest;
      tolerated = cfg.toleratedKernelParams;
    }
  );
  vcpuCount = lib.length guest.cpus;
  isCobalt = guest.traits.core == "cobalt";

  # microvm.nix's own words there would evaluate the whole guest.
  runnersWords =
    with own.options.microvm.kernelParams;
    lib.concatMap (
      it: lib.optionals (dirOf (toString it.file) != dirOf (lib.head declarations)) it.value
    ) definitionsWithLocations;
  words = runnersWords ++ boot.kernelParams;
  otherWords = lib.filter (word: !lib.elem (shared.spelt word) takt.kernelParameters) (
    shared.otherWords ++ lib.filter shared.isOther runnersWords
  );

  # The kernel obeys the first `isolcpus` that it can read, isolates domains, and leaves it a CPU.
  isolatedBy =
    word:
    let
      parts = builtins.match "isolcpus=(([a-z_]+,)*)(.*)" word;
      flags = lib.head parts;
      vcpus = lib.defaultTo [ ] (cpuList.parse (vcpuCount - 1) (lib.last parts));
    in
    lib.optionals (
      parts != null
      && (flags == "" || lib.hasInfix "domain," flags)
      && lib.all (vcpu: vcpu < vcpuCount) vcpus
    ) (if lib.length vcpus == vcpuCount then lib.tail vcpus else vcpus);
  isolatesAsDeclared =
    lib.findFirst (it: it != [ ]) [ ] (map isolatedBy words) == guest.isolatedVcpus;
  idlesAsDeclared = lib.elem "idle=poll" words == (guest.idle == "poll");

  check =
    word:
    let
      object = isCertain: requireIf isCertain false (option "config.boot.kernelParams.*") word;
    in
    if shared.keyOf word == "isolcpus" then
      object (!isolatesAsDeclared)
        "competes with ${option "isolatedVcpus"}, which the audit holds the guest to. Remove it, and use that."
    else if word == "idle=poll" then
      object true ''contradicts ${option "idle"} = "${guest.idle}". Remove it, or set that to "poll".''
    else if matches "notsc|tsc=unstable" word then
      object true "takes away the TSC, which the guest keeps time by. Remove it."
    else if isCobalt && matches "xenomai\\.state=(disabled|stopped)" word then
      object (lib.hasSuffix "disabled" word) "leaves the Cobalt core off. Remove it."
    else
      [
        (shared.requireAgreement (matches "clocksource=(kvm-clock|hpet|acpi_pm)" word) word)
        (shared.adviseAgainst vcpuCount word)
      ];

  inherit (microvm) kernel;
  symbol = if isCobalt then "XENOMAI" else "PREEMPT_RT";
  # Another source, a patch or a line of `extraConfig` may turn it on unseen.
  isStock =
    lib.any (lib.hasPrefix "mirror://kernel/") kernel.src.urls or [ ]
    && lib.all (
      it: it.patch or null == null || lib.elem it pkgs.linux.kernelPatches
    ) kernel.kernelPatches
    && kernel ? override
    && !lib.hasInfix "${symbol} y" (arguments // arguments.argsOverride or { }).extraConfig or "";
  inherit
    (kernel.override (arguments: {
      extraPassthru = { inherit arguments; };
    }))
    arguments
    ;
in
[
  (map check otherWords)
  (shared.requireOwnWords (!isolatesAsDeclared || !idlesAsDeclared))
  # microvm.nix's runner begins with these.
  (shared.requireRoom true (
    lib.optional microvm.qemu.serialConsole "earlyprintk=ttyS0 console=ttyS0"
    ++ [ "reboot=t panic=-1" ]
    ++ runnersWords
  ))
  (requireIf isStock (shared.mayHave symbol kernel) (option "config.boot.kernelPackages") kernel.name
    "is not a ${symbol} kernel, which the flavor ${guest.flavor} needs. Remove it, or ${
      if isCobalt then
        "give your Dovetail tree in ${option "xenomai.kernelSource"}"
      else
        "set PREEMPT_RT in its structuredExtraConfig"
    }."
  )
]
