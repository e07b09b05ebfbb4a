# What goes with which flavor, and what an image needs to boot.
{
  lib,
  guest,
  isOnce,
  matches,
  option,
  require,
  requireFile,
  requireOf,
  valueOf,
  ...
}:

let
  inherit (guest) image xenomai;

  # An option that the flavor ignores would leave the user thinking that it holds.
  onlyFor =
    flavors: path: isSet:
    requireOf "flavor" (
      !isSet || lib.elem guest.flavor flavors
    ) "has no use for ${path}. Remove that, or use the flavor ${lib.concatStringsSep " or " flavors}.";
  nixosFlavors = import ../../../guest/flavors;
  onlyForNixos = onlyFor (lib.attrNames nixosFlavors);
  onlyWhereUsed =
    name:
    onlyFor (lib.attrNames (
      lib.filterAttrs (_: it: lib.elem name it.xenomaiOptions) nixosFlavors
    )) "xenomai.${name}";
  hasContent = module: module != { } && (!(module ? imports) || lib.any hasContent module.imports);

  ideDisks = lib.filter (it: it.bus == "ide") image.disks;
  maxIdeDisks = if image.machine == "pc" then 4 else 6;
  diskNames = lib.catAttrs "name" image.disks;

  disk = it: [
    (require (matches "[a-zA-Z0-9][a-zA-Z0-9_-]{0,31}" it.name && isOnce it.name diskNames)
      (option "image.disks.*.name")
      it.name
      "is not a name of its own. Use at most 32 letters, digits, '_' and '-', and no name twice."
    )
    (requireFile "image.disks.*.file" it.file)
    (require ((it.file == null) != (it.sizeMiB == null)) (option "image.disks.*.name") it.name
      "has no one source. Give it either a file, or sizeMiB for a new empty disk."
    )
    (require (it.sizeMiB == null || it.sizeMiB > 0 && it.use == "copy" && it.format == "raw")
      (option "image.disks.*.sizeMiB")
      it.sizeMiB
      "makes a raw disk of the guest's own. Use a size above 0, and leave out use and format."
    )
    (require (
      it.bus != "ide" || it.use != "read-only"
    ) (option "image.disks.*.use") it.use ''is impossible on IDE. Use "copy", or bus = "virtio".'')
    (require
      (it.use != "in-place" || (lib.isString it.file && !lib.hasPrefix builtins.storeDir it.file))
      (option "image.disks.*.use")
      it.use
      ''needs a file outside the Nix store. Use "copy", or give the file as a string.''
    )
  ];

  bootable = [
    (requireOf "image.kernel" (
      image.kernel != null || image.disks != [ ] || image.discs != [ ]
    ) "leaves nothing to boot. Give a kernel, or a disk in image.disks.")
    (requireOf "image.kernel"
      (image.kernel != null || (image.initrd == null && image.commandLine == ""))
      "leaves the boot to the disk's own loader, which ignores image.initrd and image.commandLine. Remove them, or give the kernel."
    )
    (requireOf "image.machineVersion" (matches "[0-9]{1,2}\\.[0-9]" image.machineVersion)
      ''is not a QEMU version. Write it as in "10.0".''
    )
    (requireOf "image.uefi.code" (
      if image.uefi.code == null then image.uefi.variables == null else image.uefi.enable
    ) "does not fit. Your own OVMF needs image.uefi.enable and image.uefi.code.")
    (requireOf "image.machine" (
      lib.length ideDisks + lib.length image.discs <= maxIdeDisks
    ) "has room for ${toString maxIdeDisks} IDE disks and discs. Move the others to virtio.")
    (requireOf "image.login.user" (matches "[a-zA-Z0-9_][a-zA-Z0-9_.-]{0,31}" image.login.user)
      "is not a user's name. Use letters, digits, '_', '.' and '-'."
    )
    (requireOf "image.uefi.secureBoot" (
      !image.uefi.secureBoot || image.uefi.enable && image.machine == "q35"
    ) ''needs image.uefi.enable and image.machine = "q35". Set those, or remove it.'')
    (map disk image.disks)
    (map (requireFile "image.discs.*") image.discs)
    (map (path: requireFile path (valueOf path)) [
      "image.kernel"
      "image.initrd"
      "image.uefi.code"
      "image.uefi.variables"
    ])
  ];
in
[
  (onlyFor [ "image" ] "image.kernel or image.disks" (image.kernel != null || image.disks != [ ]))
  (onlyFor [ "image" ] "image.discs, image.tpm or image.uefi.secureBoot" (
    image.discs != [ ] || image.tpm || image.uefi.secureBoot
  ))
  (onlyForNixos "clock.followsHost" guest.clock.followsHost)
  (onlyForNixos "a port's address" (lib.any (it: it.address != null) guest.interfaces))
  (onlyWhereUsed "drivers" (xenomai.drivers != { }))
  (onlyWhereUsed "kernelSource" (xenomai.kernelSource != null))
  (onlyWhereUsed "source" (xenomai.source != null))
  (onlyForNixos "config" (hasContent guest.config))
  (onlyForNixos "controlServices" (guest.controlServices != [ ]))
  (onlyForNixos "disableMitigations" guest.disableMitigations)
  (onlyForNixos "isolatedVcpus" (guest.declared.isolatedVcpus != null))
  (requireOf "polling" (
    !guest.polling || !guest.isImage && guest.traits.core != "cobalt"
  ) ''is for the flavors "preempt-rt" and "mercury". Choose one of them, or remove it.'')
  (requireOf "polling"
    (!guest.polling || lib.elem (lib.length guest.cpus - 1) (lib.defaultTo [ ] guest.isolatedVcpus))
    "needs the guest's last vCPU isolated, and vCPU 0 for its services. Give it at least two cpus, and leave isolatedVcpus out."
  )
  (onlyForNixos "a share's mountPoint" (
    lib.any (it: it.mountPoint != null) (lib.attrValues guest.shares)
  ))
  (requireOf "shutdown.request" (
    guest.shutdown.request != "console" || (guest.isImage && image.access == "console")
  ) ''needs an image whose access is "console". Choose another request.'')
  (lib.optionals guest.isImage bootable)
]
