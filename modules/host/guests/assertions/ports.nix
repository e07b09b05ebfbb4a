# A guest's USB devices and serial ports.
{
  lib,
  guest,
  isOnce,
  matches,
  option,
  others,
  require,
  requireOf,
  ...
}:

let
  isOnceOf = key: value: isOnce value (lib.concatMap (it: it.${key}) ([ guest ] ++ others));

  usbDevice = it: [
    (require (
      (it.id == null) != (it.port == null)
    ) (option "usb.*") it "names no one device. Give either its id or its port.")
    (require (it.id == null || matches "[0-9a-f]{4}:[0-9a-f]{4}" it.id) (option "usb.*.id") it.id
      ''is not a vendor and product id. Copy it from 'lsusb', as in "064f:03e9".''
    )
    (require (it.port == null || matches "[1-9][0-9]?-[1-9][0-9]?(\\.[1-9][0-9]?){0,5}" it.port)
      (option "usb.*.port")
      it.port
      ''is not a USB port. Copy its name from /sys/bus/usb/devices, as in "1-2.3".''
    )
    (require (isOnceOf "usb" it) (option "usb.*") it
      "is declared more than once. Tell devices of one kind apart by their ports."
    )
  ];

  serialPort = it: [
    (require (matches "/dev(/[a-zA-Z0-9_][a-zA-Z0-9._:+-]*)+" it) (option "serialPorts.*") it
      ''is not a device. Write it as in "/dev/ttyS1".''
    )
    (require (isOnceOf "serialPorts" it) (option "serialPorts.*") it
      "is declared more than once. Give each port to one guest, once."
    )
  ];
in
[
  (map usbDevice guest.usb)
  (requireOf "usb" (
    lib.length guest.usb <= 14
  ) "has more than 14 devices. Pass a USB controller in pci instead.")
  (requireOf "flavor" (
    guest.usb == [ ] || guest.flavor != "cobalt"
  ) "has a kernel without USB. Give the device to another guest, or use another flavor.")
  (map serialPort guest.serialPorts)
  (requireOf "serialPorts" (
    lib.length guest.serialPorts <= 3
  ) "has more than 3 ports. Pass a serial card in pci instead.")
]
