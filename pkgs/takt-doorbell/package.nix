# The guest's half of the interrupt response benchmark.
{
  lib,
  stdenv,
  # Xenomai with its Cobalt core, for a guest that has the driver in rtdm/. Null uses VFIO.
  cobalt ? null,
}:

stdenv.mkDerivation {
  pname = "takt-doorbell";
  inherit ((lib.importTOML ../takt/Cargo.toml).workspace.package) version;
  src = ./responder.c;
  dontUnpack = true;

  buildInputs = lib.optional (cobalt != null) cobalt;
  # Fortified calls such as __read_chk would bypass libcobalt's wrappers.
  hardeningDisable = lib.optional (cobalt != null) "fortify";

  buildPhase = ''
    runHook preBuild
    $CC -O2 -I${../takt/include} $src -o takt-doorbell ${
      if cobalt == null then "-pthread" else "$(${cobalt}/bin/xeno-config --posix --cflags --ldflags)"
    }
    runHook postBuild
  '';
  installPhase = ''
    runHook preInstall
    install -D -t $out/bin takt-doorbell
    runHook postInstall
  '';

  meta = {
    description = "Answers the interrupts that takt raises in a guest";
    license = lib.licenses.mit;
    mainProgram = "takt-doorbell";
    platforms = [ "x86_64-linux" ];
  };
}
