# Xenomai's libraries and tools, for either core. The guest's own modules get them as `xenomai`.
{
  lib,
  pkgs,
  taktGuest,
  ...
}:

let
  inherit (taktGuest.xenomai) source;
  pinned = pkgs.${taktGuest.traits.library};
  xenomai = if source == null then pinned else pinned.overrideAttrs { inherit (source) src version; };
in
{
  _module.args = { inherit xenomai; };
  environment.systemPackages = [ xenomai ];
  # Before rt-tests: Xenomai can bring a cyclictest of its own.
  systemd.services.takt-agent.path = lib.mkBefore [ xenomai ];
}
