# The servo controller of docs/robot.md.
{
  lib,
  stdenv,
  takt,
  # The guest's own Xenomai, of either core. Without one, it is a plain POSIX program.
  guestXenomai ? null,
}:

let
  flags =
    if guestXenomai == null then
      "-D_GNU_SOURCE -pthread"
    else
      "$(${lib.getExe' guestXenomai "xeno-config"} --posix --cflags --ldflags)";
in
stdenv.mkDerivation {
  pname = "takt-robot";
  inherit (takt) version;

  src = lib.fileset.toSource {
    root = ./.;
    fileset = lib.fileset.fileFilter (file: file.hasExt "c" || file.hasExt "h") ./.;
  };

  strictDeps = true;
  # Fortified calls such as __read_chk would bypass libcobalt's wrappers.
  hardeningDisable = lib.optional (guestXenomai != null) "fortify";

  buildPhase = ''
    runHook preBuild
    $CC -std=gnu17 -O2 -Wall -Wextra -I${takt.src}/include *.c -o takt-robot ${flags}
    runHook postBuild
  '';

  installPhase = ''
    runHook preInstall
    install -D takt-robot $out/bin/takt-robot
    runHook postInstall
  '';

  meta = {
    description = "A six-axis servo controller that takes its commands from takt's channel";
    license = lib.licenses.mit;
    mainProgram = "takt-robot";
    platforms = [ "x86_64-linux" ];
  };
}
