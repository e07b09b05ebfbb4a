# QEMU's arguments for a guest's USB devices, serial ports and screen.
{ lib }:
guest:

let
  inherit (guest) screen;

  # QEMU looks for each again every two seconds. `takt watch` lets it open them.
  usbDevice =
    it:
    let
      id = lib.splitString ":" it.id;
      port = lib.splitString "-" it.port;
    in
    [
      "-device"
      (
        if it.id != null then
          "usb-host,vendorid=0x${lib.head id},productid=0x${lib.last id}"
        else
          "usb-host,hostbus=${lib.head port},hostport=${lib.last port}"
      )
    ];

  # The first port is the console.
  serialPort = index: path: [
    "-chardev"
    "serial,id=takt-serial${toString index},path=${path}"
    "-device"
    "isa-serial,chardev=takt-serial${toString index},index=${toString index}"
  ];

  # QEMU counts from VNC's first port.
  listen = builtins.match "(.*):([0-9]+)" screen.listen;
  vnc =
    if screen.listen == null then
      "unix:/run/${guest.runtimeFolder}/screen.sock"
    else
      "${lib.head listen}:${toString (lib.toInt (lib.last listen) - 5900)}";
in
lib.flatten [
  # With as many ports as it can have, so that QEMU adds no hub, which only knows USB 1.
  (lib.optionals (guest.usb != [ ] || screen.enable) [
    "-device"
    "qemu-xhci,p2=15,p3=15,addr=0x1b"
  ])
  (map usbDevice guest.usb)
  (lib.imap1 serialPort guest.serialPorts)
  (lib.optionals screen.enable [
    "-device"
    "VGA,addr=0x1a"
    "-device"
    "usb-tablet"
    "-vnc"
    (vnc + lib.optionalString (screen.passwordFile != null) ",password=on")
  ])
]
