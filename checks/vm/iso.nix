# The ISO on machines with no network port: both firmwares, a wrong PC, and an installation.
{
  self,
  pkgs,
  isoOf,
  hardware,
  script,
  test,
}:

let
  driven =
    { modulesPath, ... }:
    {
      imports = [
        "${modulesPath}/testing/test-instrumentation.nix"
        ./instrumented.nix
      ];
    };
  isoWith =
    module:
    isoOf [
      ../hosts/testbench
      self.nixosModules.appliance
      (import ../shared-pkgs.nix pkgs)
      driven
      module
    ];
  tunedIso = isoWith { };
  installerIso = isoWith {
    # So that the menu's first entry is the safe one.
    isoImage.showConfiguration = false;
    specialisation.safe.configuration = {
      imports = [ driven ];
      # It inherits nothing from modules/flake-lib/emulated.nix.
      boot.kernelParams = [ "no_timer_check" ];
    };
    takt.installer = {
      flake = self // {
        nixosConfigurations.testbench = (import ./commissioned.nix self).extendModules {
          modules = [ (import ../shared-pkgs.nix pkgs) ];
        };
      };
      host = "testbench";
    };
  };

  fileOf = iso: "${iso}/iso/${iso.name}";
  qemu = options: toString ([ "${pkgs.qemu_test}/bin/qemu-system-x86_64 -nic none" ] ++ options);
  uefi = [
    "-drive if=pflash,format=raw,unit=0,readonly=on,file=${pkgs.OVMF.firmware}"
    "-drive if=pflash,format=raw,unit=1,readonly=on,file=${pkgs.OVMF.variables}"
  ];

  # The driver stops only the machines in its list, and never exits while another one runs.
  startMachine = ''
    def start_machine(command, name):
        made = create_machine(command, name=name)
        machines_qemu.append(made)
        made.start()
        return made
  '';

  bootTuned = options: ''
    machine = start_machine("${qemu ([ "-cdrom ${fileOf tunedIso}" ] ++ options)}", "tuned")
  '';

  scripts = {
    iso-bios = bootTuned hardware + script [ "tunings" ];
    iso-uefi = bootTuned (hardware ++ uefi) + script [ "tunings" ];

    # One CPU, no card, no IOMMU, and no room for the guest.
    iso-wrong-pc = bootTuned [ "-machine q35,accel=tcg -cpu max -smp 1 -m 1536" ] + ''
      machine.wait_until_tty_matches("1", "Run next")
      screen = machine.get_tty_text("1")
      for complaint in ("cpu.online", "memory.installed", "card 0000:01:00.0", "takt suggest"):
          assert complaint in screen, screen
      machine.fail("systemctl cat sshd.service")
    '';

    iso-install = ''
      PLANT = "${qemu (hardware ++ uefi ++ [ "-m 6144" ])}"
      ISO = "${fileOf installerIso}"
    ''
    + script [ "iso-install" ];
  };
in
builtins.mapAttrs (
  name: testScript:
  test name {
    nodes = { };
    testScript = startMachine + testScript;
  }
) scripts
