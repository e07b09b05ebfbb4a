# A guest's cards, interrupts, ports, shares and vsock address.
{
  lib,
  cfg,
  guest,
  cpuList,
  isOnce,
  matches,
  namesOf,
  option,
  others,
  require,
  requireFile,
  requireOf,
  requireWithin,
  ...
}:

let
  allAddresses = lib.catAttrs "address" (lib.concatMap (it: it.pci) ([ guest ] ++ others));
  card = written: normal: [
    (require (matches "[0-9a-f]{4,8}:[0-9a-f]{2}:[01][0-9a-f]\\.[0-7]" normal.address)
      (option "pci.*.address")
      written.address
      ''is not a PCI address. Copy it from 'lspci -Dnn', as in "0000:03:00.0".''
    )
    (require (matches "[0-9a-f]{4}:[0-9a-f]{4}" normal.id) (option "pci.*.id") written.id
      ''is not a vendor and device id. Copy it from 'lspci -Dnn', as in "5112:2200".''
    )
    (require (isOnce normal.address allAddresses) (option "pci.*.address") written.address
      "is declared more than once. Give each card to one guest, once."
    )
    (requireFile "pci.*.romFile" written.romFile)
  ];

  inherit (guest) interruptCpus;
  foreignCpus = lib.concatMap (it: it.cpus) others;
  usableCpus = lib.subtractLists foreignCpus (
    lib.sort lib.lessThan (lib.unique (cfg.layout.housekeepingCpus ++ guest.cpus))
  );
  spareCpus =
    with cfg.layout;
    lib.subtractLists ([ 0 ] ++ guestCpus ++ ordinaryCpus ++ idleCpus) machineCpus;
  isAmong = cpus: interruptCpus != [ ] && lib.subtractLists cpus interruptCpus == [ ];
  interrupts = lib.optionals (interruptCpus != null) [
    (
      if guest.interrupts.isolate then
        requireOf "interrupts.cpus" (isAmong spareCpus)
          "cannot be isolated for interrupts. Choose CPUs other than CPU 0, the guests' and machine.idleCpus, or remove interrupts.isolate."
      else
        requireOf "interrupts.cpus" (isAmong usableCpus)
          "is not a list of housekeeping CPUs or the guest's own. Choose among ${cpuList.format usableCpus}."
    )
    (requireOf "interrupts.priority"
      (lib.mutuallyExclusive interruptCpus guest.cpus || guest.interrupts.priority > guest.vcpuPriority)
      "would let the vCPU starve its card's interrupts. Use a priority above vcpuPriority, ${toString guest.vcpuPriority}."
    )
  ];

  byte = "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])";
  ipv4 = "${byte}(\\.${byte}){3}";
  ipv6 = "([0-9a-fA-F]{0,4}:){2,7}[0-9a-fA-F]{0,4}";
  placeOf = it: "${it.bridge} ${dirOf (toString it.address)}";
  allPlaces = map placeOf (lib.concatMap (it: it.interfaces) ([ guest ] ++ others));
  interface = it: [
    (require (matches "[a-zA-Z0-9_][a-zA-Z0-9_.-]{0,14}" it.bridge) (option "interfaces.*.bridge")
      it.bridge
      "is not an interface's name. Use that of a bridge in networking.bridges."
    )
    (require (it.mac == null || matches "[0-9a-f][02468ace](:[0-9a-f]{2}){5}" (lib.toLower it.mac))
      (option "interfaces.*.mac")
      it.mac
      ''is not a unicast MAC address. Write it as in "02:00:00:00:00:01", or leave it out.''
    )
    (require
      (it.address == null || matches "(${ipv4})/([12]?[0-9]|3[0-2])|${ipv6}/[0-9]{1,3}" it.address)
      (option "interfaces.*.address")
      it.address
      ''is not an address with its prefix length. Write it as in "192.168.10.20/24".''
    )
    (require (it.address == null || isOnce (placeOf it) allPlaces) (option "interfaces.*.address")
      it.address
      "is used twice on ${it.bridge}. Give each port an address of its own."
    )
    (require (it.gateway == null || it.address != null && matches "${ipv4}|${ipv6}" it.gateway)
      (option "interfaces.*.gateway")
      it.gateway
      ''is not a router's address beside a fixed one. Write it as in "192.168.10.1", and set address.''
    )
  ];

  share = tag: it: [
    (require (matches "[a-zA-Z0-9][a-zA-Z0-9_.-]{0,30}" tag) (option "shares.<tag>") tag
      "is not a mount tag. Use at most 31 letters, digits, '_', '.' and '-'."
    )
    (require (it.seed == null || it.source == null) (option "shares.${tag}.source") it.source
      "is a folder of yours, which takt does not fill. Remove source or seed."
    )
    (requireFile "shares.${tag}.source" it.source)
    (requireFile "shares.${tag}.seed" it.seed)
  ];

  cidRivals = lib.filter (other: other.vsockCid == guest.vsockCid) others;
in
[
  (lib.zipListsWith card guest.declared.pci guest.pci)
  interrupts
  (requireOf "interrupts.isolate" (
    !guest.interrupts.isolate || interruptCpus != null
  ) "has no CPU to isolate. Name one in interrupts.cpus.")
  (requireWithin 1 99 "interrupts.priority")
  (map interface guest.interfaces)
  (lib.mapAttrsToList share guest.shares)
  (lib.optionals (guest.declared.vsockCid != null) [
    # A tap's name holds it, in 15 characters.
    (requireWithin 3 999999999 "vsockCid")
    (requireOf "vsockCid" (
      cidRivals == [ ]
    ) "is also that of guest ${namesOf cidRivals}. Choose another, or leave it out.")
  ])
]
