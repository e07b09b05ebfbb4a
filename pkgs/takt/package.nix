{
  lib,
  hwdata,
  installShellFiles,
  rustPlatform,
  stdenv,
}:

let
  manifest = with lib.importTOML ./Cargo.toml; package // workspace.package;
in
rustPlatform.buildRustPackage (whole: {
  pname = manifest.name;
  inherit (manifest) version;

  src = lib.fileset.toSource {
    root = ./.;
    fileset = lib.fileset.unions [
      ./Cargo.toml
      ./Cargo.lock
      ./crates
      ./include
      ./src
      # Those need the robot's C source, which lies outside the crate.
      (lib.fileset.difference ./tests ./tests/controller)
    ];
  };
  cargoLock.lockFile = ./Cargo.lock;

  # The names that `takt inspect` gives PCI devices.
  env.TAKT_PCI_IDS = "${hwdata}/share/hwdata/pci.ids";

  nativeBuildInputs = [ installShellFiles ];
  postInstall = lib.optionalString (stdenv.buildPlatform.canExecute stdenv.hostPlatform) ''
    installShellCompletion --cmd takt \
      --bash <($out/bin/takt completions bash) \
      --fish <($out/bin/takt completions fish) \
      --zsh <($out/bin/takt completions zsh)
    $out/bin/takt man-pages pages
    installManPage pages/*.1
  '';

  # For a NixOS guest: only `takt agent` and `takt await-release`.
  passthru.agent = rustPlatform.buildRustPackage {
    pname = "takt-agent";
    inherit (whole)
      version
      src
      cargoDeps
      meta
      ;
    cargoBuildFlags = [ "--package=takt" ];
    buildNoDefaultFeatures = true;
    # The whole program's build tests the same code.
    doCheck = false;
  };

  meta = {
    inherit (manifest) description;
    license = lib.licenses.mit;
    mainProgram = "takt";
    platforms = [ "x86_64-linux" ];
  };
})
