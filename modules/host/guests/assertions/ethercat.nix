# A guest's EtherCAT bus.
{
  lib,
  guest,
  requireOf,
  requireWithin,
  ...
}:

let
  inherit (guest) ethercat;
  portCount = lib.count (card: card.fieldbus) guest.pci;
  limitUs = ethercat.maxRoundTripUs;
in
if !ethercat.enable then
  requireOf "ethercat.maxRoundTripUs" (
    limitUs == null
  ) "would never be checked. Set ethercat.enable, or remove it."
else
  [
    (requireOf "ethercat.enable" (
      !guest.isImage
    ) "is for a NixOS guest. An image brings its own master, so remove it.")
    (requireOf "ethercat.port" (0 <= ethercat.port && ethercat.port < portCount)
      "is no port of this guest, which has ${toString portCount} card(s) with fieldbus = true. Add the network card to pci with that option; ports count from 0."
    )
    (requireOf "ethercat.driver" (
      guest.flavor != "cobalt" || ethercat.master != "igh" || ethercat.driver == "native"
    ) ''would call Linux from Cobalt's core, which can hang the guest. Use "native".'')
    (requireWithin 100 1000000 "ethercat.cycleUs")
    (lib.optional (ethercat.slaves != null) (requireWithin 1 65535 "ethercat.slaves"))
    (requireOf "ethercat.maxRoundTripUs" (
      limitUs == null || (0 < limitUs && limitUs <= ethercat.cycleUs)
    ) "does not fit the cycle. Use a limit above 0 and at most ethercat.cycleUs.")
    (requireOf "ethercat.maxJitterUs" (ethercat.maxJitterUs > 0) "cannot be met. Use a limit above 0.")
  ]
