# microvm.nix formats a new volume under its final name, so a power cut would leave one that is
# never made again. Here its own script formats under another name first.
{
  config,
  lib,
  options,
  ...
}:

let
  inherit (config.microvm) vmHostPackages volumes;
  microvmSource = dirOf (dirOf (dirOf (lib.head options.microvm.volumes.declarations)));
  inherit (import (microvmSource + "/lib/volumes.nix") { pkgs = vmHostPackages; })
    createVolumesScript
    ;

  makeWhole =
    volume:
    let
      partial = "${volume.image}.partial";
      quote = lib.escapeShellArg;
    in
    ''
      if [ ! -e ${quote volume.image} ]; then
        rm -f -- ${quote partial}
        ${createVolumesScript [ (volume // { image = partial; }) ]}
        sync -- ${quote partial}
        mv -- ${quote partial} ${quote volume.image}
        sync -- ${quote (dirOf volume.image)}
      fi
    '';
  script = lib.concatMapStrings makeWhole (lib.filter (it: it.autoCreate) volumes);
in
{
  microvm.preStart = lib.mkIf (script != "") (lib.mkAfter script);
  system.build.taktMakeVolumes = script;
}
