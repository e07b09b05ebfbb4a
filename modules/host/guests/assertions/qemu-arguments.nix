# What a user passes to QEMU as it is. A later argument overrides takt's.
{
  lib,
  guest,
  own,
  advise,
  matches,
  option,
  shortened,
  ...
}:

let
  inherit (guest.image) commandLine extraQemuArguments;
  check =
    path: argument:
    advise (!matches "--?(smp|m|accel|daemonize|mem-path)|virtio-(balloon|mem)([-,].*)?" argument)
      (option "${path}.*")
      argument
      "changes the vCPUs, memory or process that takt pins and locks. Remove it, and use the guest's cpus and memoryMiB.";
in
if guest.isImage then
  [
    (map (check "image.extraQemuArguments") extraQemuArguments)
    (advise (lib.stringLength commandLine < 2048) (option "image.commandLine") (shortened commandLine)
      "has ${toString (lib.stringLength commandLine)} bytes, and Linux drops all beyond 2047. Shorten it."
    )
  ]
else
  # At that size takt passes -m itself.
  map (check "config.microvm.qemu.extraArgs") (
    lib.subtractLists (lib.optional (guest.memoryMiB == 2048) "-m") own.config.microvm.qemu.extraArgs
  )
