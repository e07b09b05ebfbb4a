# The kernel's real-time analysis tool, which has `rtla timerlat`. nixpkgs lacks it.
{
  lib,
  stdenv,
  pkg-config,
  libtraceevent,
  libtracefs,
  linux_6_12,
}:

stdenv.mkDerivation {
  pname = "rtla";
  inherit (linux_6_12) src version;

  nativeBuildInputs = [ pkg-config ];
  buildInputs = [
    libtraceevent
    libtracefs
  ];
  strictDeps = true;

  # nixpkgs gives every file the same -frandom-seed, and so its LTO sections the same names.
  # The Makefile's `ld -r` then joins them, and GCC crashes on the result.
  env.NIX_CFLAGS_COMPILE = "-fno-lto";

  postPatch = ''
    cd tools/tracing/rtla
  '';

  # `make install` also builds the manual, and adds links with names as general as `timerlat`.
  installPhase = ''
    runHook preInstall
    install -D rtla "$out/bin/rtla"
    runHook postInstall
  '';

  doInstallCheck = true;
  installCheckPhase = ''
    runHook preInstallCheck
    "$out/bin/rtla" --help 2>&1 | grep timerlat
    runHook postInstallCheck
  '';

  meta = {
    description = "Real-time Linux analysis tool";
    homepage = "https://docs.kernel.org/tools/rtla/";
    license = lib.licenses.gpl2Only;
    mainProgram = "rtla";
    platforms = lib.platforms.linux;
  };
}
