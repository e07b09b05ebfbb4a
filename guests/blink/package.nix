# The C files of `src` as one program, for the guest's own master and real-time core.
{
  lib,
  stdenv,
  takt,
  ethercat,
  src,
  # The guest's own Xenomai, of either core. Without one, it is a plain POSIX program.
  guestXenomai,
}:

let
  master = if guestXenomai.core or null == "cobalt" then "ethercat_rtdm" else "ethercat";
  flags =
    if guestXenomai == null then
      "-D_GNU_SOURCE -pthread"
    else
      "$(${lib.getExe' guestXenomai "xeno-config"} --posix --cflags --ldflags)";
in
stdenv.mkDerivation {
  pname = "takt-blink";
  inherit (takt) version;
  inherit src;

  strictDeps = true;
  buildInputs = [ ethercat ];
  # Fortified calls such as __read_chk would bypass libcobalt's wrappers.
  hardeningDisable = lib.optional (guestXenomai != null) "fortify";

  buildCommand = ''
    mkdir -p $out/bin
    $CC -std=gnu17 -O2 -Wall -Wextra -I${takt.src}/include $src/*.c -o $out/bin/takt-blink -l${master} ${flags}
  '';

  meta = {
    description = "An EtherCAT control program that blinks one output";
    mainProgram = "takt-blink";
    platforms = [ "x86_64-linux" ];
  };
}
