# Each guest as a virtual machine: microvm.nix builds the NixOS ones, and image.nix the others.
{
  config,
  lib,
  pkgs,
  ...
}:

let
  cfg = config.takt;
  nixosGuests = lib.filterAttrs (_: guest: !guest.isImage) cfg.layout.guests;

  machineOf =
    name: guest:
    let
      own = config.microvm.vms.${name}.config.config;
      inherit (own) microvm;
      hardware = import ./hardware.nix {
        inherit lib;
        inherit (config.networking) hostName;
        inherit (cfg.machine) vendor;
        inherit (cfg.tuning) apicVirtualization;
        qemu = if guest.isImage then pkgs.qemu_kvm else microvm.qemu.package;
      } guest;
      # What QEMU opens unknown to takt is given only to the user microvm.
      namesFiles = lib.any (it: builtins.match ".*(/|ifname=|host=|usb-host).*" it != null);
      userUnless = hasOwnFiles: { hasOwnUser = lib.defaultTo (!hasOwnFiles) guest.ownUser; };
      isElsewhere =
        it:
        lib.hasPrefix "/" it.image
        && !lib.hasPrefix "${guest.stateFolder}/" it.image
        && !lib.hasPrefix builtins.storeDir it.image;
    in
    if guest.isImage then
      import ./image.nix { inherit lib pkgs; } guest (
        hardware // userUnless (namesFiles guest.image.extraQemuArguments)
      )
    else
      hardware
      // userUnless (
        namesFiles (lib.subtractLists hardware.arguments microvm.qemu.extraArgs)
        || lib.any (it: it.type != "user") microvm.interfaces
        || lib.any isElsewhere microvm.volumes
        || microvm.devices != [ ]
        || microvm.credentialFiles != { }
        || microvm.extraArgsScript != null
        || microvm.preStart != own.system.build.taktMakeVolumes
      )
      // {
        runner = microvm.declaredRunner;
        kernelModules = own.system.modulesTree;
        # All that the runner names of the guest's programs.
        userSpace = [
          own.system.build.toplevel
        ]
        ++ lib.optional microvm.storeOnDisk microvm.storeDisk
        ++ lib.optional (microvm.storeOnDisk && own.nix.enable) microvm.storeDisk.regInfo;
      };

  microvmOf = name: guest: {
    # A rebuild must never stop a running plant.
    restartIfChanged = false;
    config.imports = [
      ../../guest
      guest.traits.module
      guest.config
    ];
    specialArgs.taktGuest = guest // {
      hardware = cfg.guestMachines.${name};
      inherit (cfg) package;
      agent = lib.getExe (cfg.package.agent or cfg.package);
      inherit (config.system) stateVersion;
    };
  };
in
{
  options.takt = {
    guestMachines = lib.mkOption {
      type = lib.types.raw;
      internal = true;
      readOnly = true;
      default = lib.mapAttrs machineOf cfg.layout.guests;
      description = "Each guest's virtual hardware, runner and files.";
    };
    runners = lib.mkOption {
      type = lib.types.attrsOf lib.types.package;
      internal = true;
      description = "For each guest, the package whose bin/microvm-run starts QEMU.";
    };
  };

  config = lib.mkIf cfg.isValid {
    takt.runners = lib.mapAttrs (_: machine: machine.runner) cfg.guestMachines;
    microvm = {
      host.enable = true;
      vms = lib.mapAttrs microvmOf nixosGuests;
      autostart = lib.attrNames (removeAttrs cfg.guests (lib.attrNames nixosGuests));
    };
    boot.kernelModules = [
      "vhost_vsock"
    ]
    ++ lib.optional (lib.any (guest: guest.pci != [ ]) (lib.attrValues cfg.guests)) "vfio-pci"
    ++ lib.optional (lib.any (guest: guest.interfaces != [ ]) (lib.attrValues cfg.guests)) "tun";
  };
}
