# What goes only with a real-time guest, and what only with an ordinary one.
{
  lib,
  guest,
  matches,
  options,
  requireFile,
  requireOf,
  requireWithin,
  valueOf,
  ...
}:

let
  inherit (guest) screen;
  defaults = options.takt.guests.type.getSubOptions [ ];
  # An option that is ignored would leave the user thinking that it holds.
  refuse =
    complaint:
    map (
      path:
      requireOf path (
        valueOf path == (lib.getAttrFromPath (lib.splitString "." path) defaults).default
      ) complaint
    );

  port = lib.toInt (lib.last (lib.splitString ":" screen.listen));
  isAddress = matches "([0-9]{1,3}(\\.[0-9]{1,3}){3}|[[][0-9a-fA-F:]+]):[1-9][0-9]{3,4}" screen.listen;
in
[
  (requireOf "realTime" (guest.isImage || guest.realTime == (guest.traits.core != null))
    ''contradicts the flavor ${guest.flavor}. Remove it; "nixos" is the flavor of an ordinary NixOS guest.''
  )
  (
    if guest.realTime then
      refuse "is for an ordinary guest. Remove it, or declare one as docs/hmi.md shows." [
        "limits.cpuWeight"
        "limits.diskMiBPerSecond"
        "limits.diskRequestsPerSecond"
        "requiredInTrials"
        "screen.enable"
        "vcpus"
      ]
    else
      refuse "is for a real-time guest, which this one is not. Remove it." [
        "channel.enable"
        "controlServices"
        "disableMitigations"
        "ethercat.enable"
        "health.cycle"
        "health.onHang"
        "health.probation.enable"
        "health.watchdog"
        "idle"
        "image.core"
        "interrupts.cpus"
        "isolatedVcpus"
        "latency.maxUs"
        "latency.periodUs"
        "numaNode"
        "pageSize"
        "polling"
        "vcpuPriority"
      ]
  )
  (lib.optional (guest.vcpus != null) (requireWithin 1 255 "vcpus"))
  (requireWithin 1 10000 "limits.cpuWeight")
  (requireWithin 1 100000 "limits.diskMiBPerSecond")
  (requireWithin 1 10000000 "limits.diskRequestsPerSecond")

  (lib.optionals (!screen.enable) (
    refuse "has no screen. Set screen.enable, or remove it." [
      "screen.listen"
      "screen.passwordFile"
    ]
  ))
  (lib.optionals (screen.listen != null) [
    (requireOf "screen.listen" (
      isAddress && 5900 <= port && port <= 65535
    ) ''is not an address with a port from 5900. Write it as in "127.0.0.1:5900".'')
    (requireOf "screen.passwordFile" (
      screen.passwordFile != null
    ) "would give the guest's keyboard to all who reach screen.listen. Name a file with a password.")
  ])
  (requireFile "screen.passwordFile" screen.passwordFile)
]
