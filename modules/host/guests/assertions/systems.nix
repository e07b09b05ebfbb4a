# What a guest shares with the other guests' NixOS systems, or with the host's other microvm.nix machines.
{
  lib,
  config,
  cfg,
  guest,
  isOnce,
  option,
  require,
  ...
}:

let
  systems = lib.mapAttrs (_: vm: vm.config.config) (
    lib.filterAttrs (_: vm: vm.config != null) config.microvm.vms
  );
  strangers = lib.attrValues (removeAttrs systems (lib.attrNames cfg.guests));

  interfacesOf = name: systems.${name}.microvm.interfaces or [ ];
  macsOf =
    name: cfg.guestMachines.${name}.macs or [ ] ++ map (it: lib.toLower it.mac) (interfacesOf name);
  tapsOf =
    name:
    lib.catAttrs "tap" cfg.layout.guests.${name}.interfaces or [ ]
    ++ lib.catAttrs "id" (lib.filter (it: lib.hasSuffix "tap" it.type) (interfacesOf name));
  onlyOnce =
    valuesOf: path: remedy:
    let
      all = lib.concatMap valuesOf (lib.attrNames (systems // cfg.guests));
    in
    map (
      value: require (isOnce value all) (option path) value "is used twice on this host. ${remedy}"
    ) (valuesOf guest.name);

  takenAddresses = lib.catAttrs "path" (
    lib.concatMap (it: it.microvm.devices) (lib.attrValues systems)
  );
  isFree =
    card:
    require (!lib.any (it: lib.hasSuffix (lib.toLower it) card.address) takenAddresses)
      (option "pci.*.address")
      card.address
      "is also in a machine's microvm.devices. Give each card to one guest, once.";
in
[
  (onlyOnce macsOf "interfaces.*.mac" "Give each port an address of its own.")
  (onlyOnce tapsOf "config.microvm.interfaces.*.id" "Give each tap a name of its own.")
  (map isFree guest.pci)
  (require (
    !lib.any (it: it.microvm.vsock.cid == guest.vsockCid) strangers
  ) (option "vsockCid") guest.vsockCid "is also that of another of microvm.vms. Choose another.")
]
