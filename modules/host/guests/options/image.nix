# A guest that was built elsewhere: what its QEMU script said.
{ lib, ... }:

let
  inherit (lib) mkOption types;
  fileType = with types; either str path;
  optionalFile =
    description:
    mkOption {
      inherit description;
      type = types.nullOr fileType;
      default = null;
    };
  format =
    description:
    mkOption {
      inherit description;
      type = types.enum [
        "raw"
        "qcow2"
      ];
      default = "raw";
    };

  disk.options = {
    name = mkOption {
      type = types.str;
      example = "root";
      description = "Names the guest's own copy, `/var/lib/takt/guests/NAME/disks/DISK.FORMAT`.";
    };
    file = mkOption {
      type = types.nullOr fileType;
      default = null;
      example = "/var/lib/takt/images/rootfs.ext4";
      description = "The disk image. A string stays outside the Nix store; a Nix path is copied into it.";
    };
    sizeMiB = mkOption {
      type = types.nullOr types.int;
      default = null;
      example = 65536;
      description = "Instead of `file`, the size of a new empty disk. It takes all of that room at the guest's first start.";
    };
    format = format "The file's format. It is never guessed.";
    bus = mkOption {
      type = types.enum [
        "virtio"
        "ide"
      ];
      default = "virtio";
      description = "`virtio` gives `/dev/vda`; `ide` gives `/dev/sda`, and is SATA on q35.";
    };
    use = mkOption {
      type = types.enum [
        "copy"
        "in-place"
        "read-only"
      ];
      default = "copy";
      description = ''
        `copy` gives the guest a writable copy when it first starts, which no rebuild replaces.
        `in-place` lets it write to the file itself, which the user `microvm` must own.
      '';
    };
  };
in
{
  options.image = {
    core = mkOption {
      type = types.enum (
        lib.remove null (lib.unique (lib.catAttrs "core" (lib.attrValues (import ../../../guest/flavors))))
      );
      default = "cobalt";
      description = "What makes the image real-time. It decides what the audit expects, and the benchmark's tool.";
    };
    kernel = optionalFile "The bzImage. With null, the firmware boots the first disk.";
    initrd = optionalFile "The initrd that goes with `kernel`.";
    commandLine = mkOption {
      type = types.str;
      default = "";
      example = "root=/dev/sda rw console=ttyS0 idle=poll";
      description = "The command line of `kernel`, passed unchanged.";
    };
    machine = mkOption {
      type = types.enum [
        "pc"
        "q35"
      ];
      default = "q35";
      description = "The board that the guest sees: i440FX or Q35.";
    };
    machineVersion = mkOption {
      type = types.str;
      default = "10.0";
      description = "The QEMU version whose board it is, so that an update of QEMU changes nothing for the guest.";
    };
    uefi = {
      enable = lib.mkEnableOption "OVMF as the firmware, instead of SeaBIOS";
      secureBoot = lib.mkEnableOption "Secure Boot, with Microsoft's keys unless you give `variables`";
      code = optionalFile "Your own OVMF. With null it is nixpkgs'.";
      variables = optionalFile ''
        The variable store that goes with `code`; the guest gets a copy. With null, `code` holds
        both and is copied itself.
      '';
      format = format "The format of `code` and `variables`.";
    };
    disks = mkOption {
      type = types.listOf (types.submodule disk);
      default = [ ];
      description = "The disks, in the order in which the guest finds them.";
    };
    discs = mkOption {
      type = types.listOf fileType;
      default = [ ];
      example = [ "/var/lib/takt/images/windows.iso" ];
      description = "ISO files, each in a DVD drive. The firmware tries them when the first disk does not boot.";
    };
    tpm = lib.mkEnableOption "an emulated TPM 2.0, whose state lies with the guest's data";
    access = mkOption {
      type = types.enum [
        "agent"
        "console"
      ];
      default = "agent";
      description = ''
        How the host audits and measures the guest: through `takt agent`, which you copy in,
        or by typing into a shell on the first serial port.
      '';
    };
    login.user = mkOption {
      type = types.str;
      default = "root";
      description = "Who takt logs in as when the console asks. Benchmarks need root's rights.";
    };
    login.passwordFile = mkOption {
      type = types.nullOr types.str;
      default = null;
      example = "/var/lib/takt/plc-password";
      description = "A file on the host, outside the Nix store, with that user's password.";
    };
    extraQemuArguments = mkOption {
      type = types.listOf types.str;
      default = [ ];
      description = "More arguments for QEMU, after all others.";
    };
  };
}
