final: _prev: {
  takt = final.callPackage ./takt/package.nix { };
  # nixpkgs has a `cobalt` too, which makes web sites.
  takt-doorbell = final.callPackage ./takt-doorbell/package.nix { cobalt = null; };
  takt-robot = final.callPackage ./takt-robot/package.nix { };
  linuxPackages-rt = final.callPackage ./linux-rt/package.nix { };
  linuxPackages-dovetail = final.callPackage ./linux-dovetail/package.nix { };
  rtla = final.callPackage ./rtla/package.nix { };
  xenomai = final.callPackage ./xenomai/package.nix { };
  xenomai-mercury = final.xenomai.override { core = "mercury"; };
}
