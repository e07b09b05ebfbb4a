# A guest with no real-time claim, such as an HMI. docs/hmi.md explains it.
{
  config,
  lib,
  options,
  ...
}:

let
  inherit (lib) mkOption types;
  option =
    type: default: description:
    mkOption { inherit type default description; };
  isUnset = it: it.highestPrio == (lib.mkOptionDefault null).priority;
in
{
  options = {
    realTime = mkOption {
      type = types.bool;
      default = config.flavor != "nixos";
      defaultText = lib.literalMD "`true`, but for the flavor `nixos`";
      description = ''
        With `false`, an image is an [ordinary guest](hmi.md): it gets no isolated CPU, needs no agent,
        and is not measured.
      '';
    };
    vcpus = option (types.nullOr types.int) null ''
      How many vCPUs an ordinary guest has. Null means one for each of its `cpus`, or two without those.
    '';
    requiredInTrials =
      option types.bool false
        "Whether a trial waits for this ordinary guest, and the audit fails while it is down.";
    limits = {
      cpuWeight = option types.int 50 ''
        An ordinary guest's share of a CPU that others want too. The host's services together have 100.
      '';
      diskMiBPerSecond =
        option types.int 200
          "The most that it reads and writes in a second, on its disks together and on each share.";
      diskRequestsPerSecond = option types.int 5000 "The most requests that it makes there in a second.";
    };
    screen = {
      enable = lib.mkEnableOption "a screen, keyboard and pointer for an ordinary guest, over VNC";
      listen = mkOption {
        type = types.nullOr types.str;
        default = null;
        example = "127.0.0.1:5900";
        description = ''
          The host's address and port for VNC, which has no encryption. Null means the socket
          `/run/takt-guests/NAME/screen.sock`, which only root can use.
        '';
      };
      passwordFile = mkOption {
        type = types.nullOr types.str;
        default = null;
        example = "/var/lib/takt/hmi-password";
        description = "A file outside the Nix store with a password of at most 8 characters. `listen` needs it.";
      };
    };
    isOfUnstatedKind = mkOption {
      type = types.bool;
      internal = true;
      readOnly = true;
      default =
        with options;
        lib.all isUnset [
          realTime
          image.core
          latency.maxUs
        ];
      description = "Whether only defaults say that the guest is real-time.";
    };
  };
}
