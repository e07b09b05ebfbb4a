# The host's USB devices and serial ports that go to a guest.
{ lib, ... }:

let
  inherit (lib) mkOption types;
  text =
    example: description:
    mkOption {
      inherit example description;
      type = types.nullOr types.str;
      default = null;
    };

  usbDevice.options = {
    id = text "064f:03e9" "Its vendor and product id, as `lsusb` prints them.";
    port = text "1-2.3" "Or the port that it is plugged into, by its name in `/sys/bus/usb/devices`.";
  };
in
{
  options = {
    usb = mkOption {
      type = types.listOf (types.submodule usbDevice);
      default = [ ];
      description = "USB devices, which the guest gets whenever they are plugged in. They are not real-time.";
    };
    serialPorts = mkOption {
      type = types.listOf types.str;
      default = [ ];
      example = [ "/dev/ttyS1" ];
      description = "Up to three of the host's serial ports, which become the guest's COM2 to COM4. They are not real-time.";
    };
  };
}
