# The robot example, in the form of cases.nix.
{ lib }:

let
  robot = settings: {
    imports = [ ../../../guests/robot ];
    takt.guests.plc = settings;
  };
  guestOf = config: config.microvm.vms.plc.config.config;
  wordsIn = lib.concatMap (lib.splitString " ");
  xenomaiOf =
    guest:
    builtins.match ".*-(xenomai-[a-z]+)-.*" (
      builtins.unsafeDiscardStringContext guest.services.takt-robot.package.buildPhase
    );
in
{
  possible = {
    robotOnCobaltWithAUsbAdapter = {
      module = robot {
        config = {
          services.takt-robot = {
            driver = "pca9685";
            device = "i2c-tiny-usb";
            joints."2".maxDeg = 60;
          };
          boot.kernelPatches = [
            {
              name = "usb-i2c";
              patch = null;
              structuredExtraConfig = with lib.kernel; {
                USB_SUPPORT = lib.mkForce yes;
                USB = yes;
                USB_XHCI_HCD = yes;
                I2C_TINY_USB = module;
              };
            }
          ];
        };
      };
      wordsOf =
        config:
        let
          guest = guestOf config;
          unit = guest.systemd.services.takt-robot;
        in
        builtins.seq config.takt.runners.plc.drvPath (
          xenomaiOf guest
          ++ unit.requires
          ++ wordsIn (unit.serviceConfig.ExecStartPre ++ [ unit.serviceConfig.ExecStart ])
          ++ lib.splitString "\n" guest.boot.kernelPackages.kernel.configfile.moduleStructuredConfig.intermediateNixConfig
        );
      has = [
        "xenomai-cobalt"
        "takt-released.service"
        "i2c-dev"
        ''"2:-90:60"''
        "I2C_CHARDEV m"
        "USB_SUPPORT y"
      ];
    };

    # The mistakes go into a copy of the guest, since the host would only throw them.
    robotOnMercuryWithEveryMistake = {
      module = robot { flavor = lib.mkForce "mercury"; };
      wordsOf =
        config:
        let
          guest = config.microvm.vms.plc.config;
          mistaken = guest.extendModules {
            specialArgs.taktGuest = lib.recursiveUpdate guest._module.specialArgs.taktGuest {
              channel.maxMessageBytes = 60;
              controlServices = [ ];
            };
            modules = [
              {
                services.takt-robot = {
                  driver = "pca9685";
                  joints."3" = {
                    minDeg = 5;
                    maxDeg = -5;
                  };
                };
              }
            ];
          };
        in
        xenomaiOf guest.config
        ++ wordsIn (lib.catAttrs "message" (lib.filter (it: !it.assertion) mistaken.config.assertions));
      has = [
        "xenomai-mercury"
        "channel.maxMessageBytes"
        "controlServices."
        "services.takt-robot.device."
        ''services.takt-robot.joints."3"''
      ];
    };
  };
}
