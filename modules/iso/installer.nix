# What the image installs. pkgs/takt/src/install/payload.rs reads the file.
{
  config,
  lib,
  pkgs,
  ...
}:

let
  cfg = config.takt.installer;
  inherit (import ../lib/require.nix { inherit lib; }) require verdictsOn;

  hosts = cfg.flake.nixosConfigurations or { };
  isDeclared = hosts ? ${cfg.host};
  host = hosts.${cfg.host}.config;
  system = host.system.build.toplevel;
  source = cfg.flake.sourceInfo.outPath;

  kit = import ./rebuild-kit.nix {
    inherit lib;
    inherit (cfg) flake skippedInputs;
    host = hosts.${cfg.host};
  };
  closure = pkgs.closureInfo {
    rootPaths = [
      system
      kit
    ];
  };

  disk = import ./installable.nix {
    inherit host lib;
    inherit (config.isoImage) volumeID;
  };
  verdicts = verdictsOn (lib.optionals isDeclared disk.checks);
  logins = import ../lib/system/logins.nix {
    inherit lib;
    config = host;
  };

  payload = {
    format = "takt-installer";
    version = 1;
    inherit (cfg) host;
    inherit source system;
    rebuild_kit = kit;
    flake_folder = builtins.unsafeDiscardStringContext (lib.removePrefix source cfg.flake.outPath);
    closure_size_file = "${closure}/total-nar-size";
    root_label = disk.labelOf "/";
    esp_label = disk.labelOf "/boot";
    medium_label = config.isoImage.volumeID;
    initrd_modules = with host.boot.initrd; availableKernelModules ++ kernelModules;
    has_login = logins.hasLogin;
    keeps_passwords = host.users.mutableUsers;
    search_path = lib.makeBinPath [
      config.nix.package
      config.systemd.package
      pkgs.coreutils
      pkgs.dosfstools
      pkgs.e2fsprogs
      pkgs.nixos-enter
      pkgs.nixos-install
      pkgs.util-linux
      # nixos-install keeps its PATH inside the new system, where this is that system's.
      "/run/current-system/sw"
    ];
  };
in
{
  options.takt.installer = {
    flake = lib.mkOption {
      type = lib.types.nullOr lib.types.raw;
      default = null;
      example = lib.literalExpression "self";
      description = "The flake that declares the host. With null, the image installs nothing.";
    };
    host = lib.mkOption {
      type = lib.types.str;
      default = config.networking.hostName;
      defaultText = lib.literalExpression "config.networking.hostName";
      description = "The host's name in the flake's `nixosConfigurations`.";
    };
    skippedInputs = lib.mkOption {
      type = lib.types.listOf lib.types.str;
      default = [ ];
      description = "Names of flake inputs, at any depth, that the host never reads.";
    };
  };

  config = lib.mkIf (cfg.flake != null) {
    # microvm.nix reads it for a hypervisor other than ours.
    takt.installer.skippedInputs = [ "spectrum" ];

    assertions = [
      (require isDeclared "takt.installer.host" cfg.host
        "is not in the flake's nixosConfigurations. Use one of: ${toString (lib.attrNames hosts)}."
      )
    ]
    ++ verdicts.assertions;

    warnings =
      verdicts.warnings
      ++
        lib.optional ((builtins.readDir cfg.flake.outPath) ? result)
          "The flake's source holds ./result, so each build changes it and compresses the image again. Run 'git init && git add .' in its folder."
      # The build that writes the lock file has read the source before that.
      ++
        lib.optional (!builtins.pathExists "${cfg.flake.outPath}/flake.lock")
          "The flake's source has no flake.lock, so the installed machine could not rebuild without a network. Run 'nix flake lock && git add .' in its folder, and build again.";

    system.build.taktRebuildKit = kit;
    environment.etc."takt/installer.json" = lib.mkIf isDeclared { text = builtins.toJSON payload; };
  };
}
