# A guest's channel. pkgs/takt/crates/channel/src/layout.rs has the same limits.
{
  lib,
  guest,
  requireOf,
  requireWithin,
  ...
}:

let
  inherit (guest.channel) maxMessageBytes slots;
  powersOfTwo = lib.foldl' (powers: _: [ (2 * lib.head powers) ] ++ powers) [ 1 ] (lib.range 1 16);
  maxRingMiB = 16;
  isSmall = lib.max slots maxMessageBytes <= 65536 && lib.min slots maxMessageBytes > 0;
in
lib.optionals guest.channel.enable [
  (requireOf "channel.slots" (lib.elem slots powersOfTwo)
    "is not a power of two from 1 to 65536. Use one such as 256."
  )
  (requireWithin 1 65536 "channel.maxMessageBytes")
  (requireOf "channel.slots" (
    !isSmall || slots * maxMessageBytes <= maxRingMiB * 1048576
  ) "makes a ring of over ${toString maxRingMiB} MiB. Lower it, or channel.maxMessageBytes.")
]
