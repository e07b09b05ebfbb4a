# microvm.nix's options in a NixOS guest's `config`, where they undo what modules/guest/qemu.nix sets.
{
  lib,
  cfg,
  guest,
  own,
  option,
  requireIf,
  ...
}:

let
  inherit (own.config) microvm;
  hardware = cfg.guestMachines.${guest.name};

  check =
    isCertain: path: isRight:
    let
      value = lib.attrByPath (lib.splitString "." path) null microvm;
    in
    requireIf isCertain (isRight value) (option "config.microvm.${path}") value;
  refuse = check true;
  doubt = check false;
  is = wanted: value: value == wanted;
  hasNo = key: value: lib.all (it: it.${key} != value);

  stray = lib.filter (
    it: !it.readOnly && lib.hasPrefix "/" it.image && !lib.hasPrefix "${guest.stateFolder}/" it.image
  ) microvm.volumes;
  shareTags = lib.catAttrs "tag" microvm.shares;
in
[
  (refuse "hypervisor" (is "qemu") "is not QEMU, the only one that takt can pin. Remove it.")
  (refuse "vcpu" (is guest.vcpuCount)
    "is not one vCPU for each of ${option "cpus"}. Remove it, and list the CPUs there."
  )
  # At 2048 MiB takt tells microvm.nix another size, and has the last word with QEMU.
  (check (guest.memoryMiB != 2048) "mem" (
    mem: mem == guest.memoryMiB || guest.memoryMiB == 2048 && mem == 2046
  ) "is not the memory that takt reserves. Remove it, and use ${option "memoryMiB"}.")
  (refuse "vsock.cid" (is guest.vsockCid)
    "is not where the host calls the guest's agent. Remove it, and use ${option "vsockCid"}."
  )
  (check guest.hasHugePages "hotplugMem" (is 0)
    "needs memory that is not locked, so QEMU does not start. Remove it, and raise ${option "memoryMiB"}."
  )
  (doubt "balloon" (is false)
    "can hand the guest's pages back to the host, and each then faults when it is next used. Remove it."
  )
  (requireIf true (shareTags == [ ]) (option "config.microvm.shares") shareTags
    "would move the guest's memory to small pages. Use ${option "shares"}."
  )
  (refuse "qemu.extraArgs" (lib.any (
    lib.hasInfix guest.qmpSocket
  )) "lacks takt's own, so the vCPUs cannot be pinned. Do not use mkForce on it.")
  (doubt "qemu.machineOpts" (it: it != null && it // hardware.machineOptions == it)
    "overrides takt's ${
      lib.generators.toPretty { multiline = false; } hardware.machineOptions
    }. Do not use mkForce on these."
  )
  (doubt "qemu.machine" (lib.hasInfix "q35")
    "is not the board that takt's devices are made for. Remove it."
  )
  (doubt "cpu" (
    it: it != null && lib.hasInfix "invtsc" it
  ) "has no invariant TSC, which the audit wants. Remove it, or add invtsc=on.")
  (doubt "user" (is null) "is a change of user that QEMU has no right to make. Remove it.")
  (requireIf false (hasNo "type" "bridge" microvm.interfaces)
    (option "config.microvm.interfaces.*.type")
    "bridge"
    "needs a setuid helper, which QEMU may not run. Use ${option "interfaces"}."
  )
  (map (
    it:
    requireIf false false (option "config.microvm.volumes.*.image") it.image
      "is outside ${guest.stateFolder}, where QEMU may write. Give only the file's name."
  ) stray)
  {
    assertion = hasNo "bus" "pci" microvm.devices;
    isCertain = false;
    message = "${option "config.microvm.devices"} takes whatever card is at an address, unchecked. Use ${option "pci"}.";
  }
]
