# What works, but may cost more than the user thinks.
{
  lib,
  config,
  cfg,
  guest,
  advise,
  option,
  require,
  ...
}:

let
  inherit (cfg.guestMachines.${guest.name}) hasOwnUser;
  inherit (cfg.gate) managementInterface;
  portsOf = bridge: config.networking.bridges.${bridge}.interfaces or [ ];
in
[
  (advise (!guest.isImage || guest.image.kernel != null || !guest.isOfUnstatedKind) (option "flavor")
    guest.flavor
    "is taken for a Cobalt system with a limit of 50 µs. If it is one, set image.core. For Windows or another HMI, set realTime = false."
  )
  (map (
    card:
    advise (!card.gpu) (option "pci.*.gpu") true
      "passes a graphics card, which can delay every CPU. Run 'takt bench' while the HMI draws, and pass nothing that fails it."
  ) guest.pci)
  (advise (hasOwnUser || guest.ownUser != null) (option "ownUser") null
    "leaves QEMU with the user microvm, which has every guest's files, since it is given files or devices that takt cannot follow. Use takt's own options for those, or set it to false."
  )
  (require (hasOwnUser || guest.usb == [ ] && guest.serialPorts == [ ]) (option "ownUser")
    guest.ownUser
    "leaves QEMU without the user that takt gives USB devices and serial ports to. Set it to true."
  )
  (map (
    it:
    advise (!lib.elem managementInterface (portsOf it.bridge)) "takt.gate.managementInterface"
      managementInterface
      "is a port of the bridge ${it.bridge}, and so has no address. Give the host's address to the bridge, and name that here."
  ) guest.interfaces)
]
