# The runner of an image guest. microvm.nix's own always passes a NixOS kernel and initrd.
{ lib, pkgs }:
guest: hardware:

let
  inherit (guest) image;
  inherit (image) uefi;

  board = {
    pc = "pc-i440fx";
    q35 = "pc-q35";
  };
  machine = lib.concatStringsSep "," (
    [ "${board.${image.machine}}-${image.machineVersion}" ]
    ++ lib.mapAttrsToList (name: value: "${name}=${value}") hardware.machineOptions
    ++ lib.optional uefi.secureBoot "smm=on"
  );

  # The format is in a copy's name, so that a changed one never meets the old content.
  drive = folder: it: {
    inherit (it) format use;
    content =
      if it.file == null then
        {
          kind = "blank";
          size_mib = it.sizeMiB;
        }
      else
        {
          kind = "file";
          seed = "${it.file}";
        };
    path =
      if it.use == "copy" then "${guest.stateFolder}/${folder}/${it.name}.${it.format}" else "${it.file}";
  };
  driveOptions =
    it:
    "format=${it.format},file=${it.path}${lib.optionalString (it.use == "read-only") ",readonly=on"}";

  flashChip =
    format: name: use: file:
    drive "firmware" {
      inherit
        file
        format
        name
        use
        ;
    };
  codeAndVariables = format: code: variables: [
    (flashChip format "code" "read-only" code)
    # Under another name, since the keys come with the first copy.
    (flashChip format "${lib.optionalString uefi.secureBoot "secure-"}variables" "copy" variables)
  ];
  ovmf = if image.tpm then pkgs.OVMF.override { tpmSupport = true; } else pkgs.OVMF;
  flash =
    if !uefi.enable then
      [ ]
    else if uefi.code == null && uefi.secureBoot then
      codeAndVariables "raw" pkgs.OVMFFull.firmware pkgs.OVMFFull.variablesMs
    else if uefi.code == null then
      codeAndVariables "raw" ovmf.firmware ovmf.variables
    else if uefi.variables == null then
      [ (flashChip uefi.format "ovmf" "copy" uefi.code) ]
    else
      codeAndVariables uefi.format uefi.code uefi.variables;

  # i440FX has two channels of two disks, and Q35 six ports of one.
  idePlace =
    position:
    if image.machine == "pc" then
      "bus=ide.${toString (position / 2)},unit=${toString (lib.mod position 2)}"
    else
      "bus=ide.${toString position}";
  ideDisksAmong = lib.count (it: it.bus == "ide");
  disk =
    index: it:
    let
      position = ideDisksAmong (lib.take index image.disks);
      device = if it.bus == "ide" then "ide-hd,${idePlace position}" else "virtio-blk-pci";
      isBootDisk = index == 0 && image.kernel == null;
    in
    [
      "-drive"
      "id=disk-${it.name},if=none,${driveOptions (drive "disks" it)}${limits}"
      "-device"
      "${device},drive=disk-${it.name}${lib.optionalString isBootDisk ",bootindex=0"}"
    ];

  disc = index: file: [
    "-drive"
    "id=disc${toString index},if=none,media=cdrom,format=raw,readonly=on,file=${file}${limits}"
    "-device"
    "ide-cd,${
      idePlace (ideDisksAmong image.disks + index)
    },drive=disc${toString index},bootindex=${toString (index + 1)}"
  ];
  limits = lib.concatMapStrings (it: ",${it}") hardware.driveLimits;

  # `takt guest run` starts it.
  tpm = {
    swtpm = lib.getExe pkgs.swtpm;
    state_folder = "${guest.stateFolder}/tpm";
    socket = "/run/${guest.runtimeFolder}/tpm.sock";
  };

  bootFiles = lib.filterAttrs (_: file: file != null) { inherit (image) kernel initrd; };

  arguments = lib.flatten [
    (lib.cli.toCommandLine
      (option: {
        option = "-${option}";
        sep = null;
        explicitBool = false;
      })
      (
        {
          inherit (guest) name;
          inherit (hardware) cpu;
          inherit machine;
          m = "${toString guest.memoryMiB}M";
          smp = guest.vcpuCount;
          nodefaults = true;
          no-user-config = true;
          no-reboot = guest.realTime;
          nographic = true;
          sandbox = "on";
          chardev = "stdio,id=stdio,signal=off";
          serial = "chardev:stdio";
          qmp = "unix:/run/${guest.runtimeFolder}/microvm.qmp,server=on,wait=off";
          append = if image.kernel == null then null else image.commandLine;
        }
        // lib.mapAttrs (_: file: "${file}") bootFiles
      )
    )
    (map (chip: [
      "-drive"
      "if=pflash,${driveOptions chip}"
    ]) flash)
    # Only the firmware may then change its variables.
    (lib.optionals uefi.secureBoot [
      "-global"
      "driver=cfi.pflash01,property=secure,value=on"
    ])
    (lib.imap0 disk image.disks)
    (lib.imap0 disc image.discs)
    (lib.optionals image.tpm [
      "-chardev"
      "socket,id=takt-tpm,path=${tpm.socket}"
      "-tpmdev"
      "emulator,id=takt-tpm,chardev=takt-tpm"
      "-device"
      "tpm-tis,tpmdev=takt-tpm"
    ])
    hardware.arguments
    (lib.optionals guest.realTime [
      "-device"
      "vhost-vsock-pci,guest-cid=${toString guest.vsockCid}"
    ])
    image.extraQemuArguments
  ];

  drives = lib.partition (it: it.use == "copy") (flash ++ map (drive "disks") image.disks);
in
hardware
// {
  tpm = if image.tpm then tpm else null;

  runner = pkgs.writeTextFile {
    # It is the one hook that runs after the file is written.
    checkPhase = lib.optionalString hardware.hasOwnUser "touch $out/bin/own-user";
    name = "microvm-${guest.name}-microvm-run";
    destination = "/bin/microvm-run";
    executable = true;
    text = ''
      #!${pkgs.runtimeShell}
      exec ${lib.escapeShellArgs ([ "${pkgs.qemu_kvm}/bin/qemu-system-x86_64" ] ++ arguments)}
    '';
  };

  firstStartFiles =
    hardware.firstStartFiles
    ++ map (it: it.content // { inherit (it) path; }) drives.right
    ++ lib.optional image.tpm {
      kind = "folder";
      path = tpm.state_folder;
      seed = null;
    };

  neededFiles =
    hardware.neededFiles
    ++ map (it: {
      inherit (it) path;
      writable = it.use == "in-place";
    }) drives.wrong
    ++ map (file: {
      path = "${file}";
      writable = false;
    }) (lib.attrValues bootFiles ++ image.discs);
}
