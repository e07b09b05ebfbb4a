# Xenomai's libraries and tools.
{
  lib,
  stdenv,
  fetchurl,
  autoreconfHook,
  pkg-config,
  bashNonInteractive,
  # "cobalt" runs on linuxPackages-dovetail, "mercury" on any Linux kernel.
  core ? "cobalt",
}:

assert lib.assertOneOf "xenomai's core" core [
  "cobalt"
  "mercury"
];

let
  mercury = core == "mercury";
in
stdenv.mkDerivation {
  pname = "xenomai-${core}";
  version = "3.3.3";

  src = fetchurl {
    url = "https://gitlab.com/xenomai/xenomai3/xenomai/-/archive/654ce0ad60520b766606868d2705159e564774fe/xenomai-654ce0ad60520b766606868d2705159e564774fe.tar.gz";
    sha256 = "f8f460f2d973750da1bd3900a9bcc0b50bd2c31aa2d892358fec6eb8148735cd";
  };

  postPatch =
    # `latency` allows itself 1 ms to arm its timer. If it is held up for longer, Cobalt skips the
    # first shot, and every sample of the run reads whole periods late.
    ''
      substituteInPlace testsuite/latency/latency.c \
        --replace-warn 'expected.tv_nsec += 1000000;' 'expected.tv_nsec += 100000000;'
    ''
    # These files count on includes that only Cobalt's headers bring in.
    + lib.optionalString mercury ''
      sed -i '1i #include <sys/mman.h>' lib/boilerplate/setup.c
      sed -i '1i #include <sys/syscall.h>' lib/copperplate/internal.c
    '';

  strictDeps = true;
  nativeBuildInputs = [
    autoreconfHook
    pkg-config
  ];
  # The interpreter of xeno-config and the other installed scripts.
  buildInputs = [ bashNonInteractive ];

  configureFlags = [
    "--with-core=${core}"
    "--enable-smp"
    "--disable-demo"
    (lib.enableFeature (!mercury) "testsuite")
  ];

  # A newer compiler's warnings and default dialect must not stop the build, which uses -Werror.
  # As CFLAGS, these would leak into `xeno-config --cflags`.
  env.NIX_CFLAGS_COMPILE = "-std=gnu17 -Wno-error";

  # As upstream builds it: fortified calls such as __read_chk would bypass libcobalt's wrappers.
  hardeningDisable = [ "fortify" ];

  enableParallelBuilding = true;
  # libtool relinks each library against those installed before it.
  enableParallelInstalling = false;

  # Most of the test suite does not compile for Mercury, but its benchmark does.
  postInstall = lib.optionalString mercury ''
    make -C testsuite/latency install
  '';

  passthru = { inherit core; };

  meta = {
    description = "Real-time libraries and tools for Xenomai's ${core} core";
    homepage = "https://xenomai.org";
    license = with lib.licenses; [
      gpl2Plus
      lgpl21Plus
    ];
    platforms = [ "x86_64-linux" ];
  };
}
