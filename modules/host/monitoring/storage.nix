# Limits on what piles up in ten years. A guest's console has its own, consoleLogMiB.
{ config, lib, ... }:

let
  cfg = config.takt;
  inherit (cfg) storage;
  inherit (import ../../lib/require.nix { inherit lib; }) requireWithin;

  limit =
    default: description:
    lib.mkOption {
      inherit default description;
      type = lib.types.nullOr lib.types.int;
    };
  plausible =
    name: value: lib.optional (value != null) (requireWithin 16 16777216 "takt.storage.${name}" value);
in
{
  options.takt.storage = {
    maxMiB = limit 2048 "Beyond this, or half of their disk, the oldest runs and traces are deleted, but [none that is evidence](monitoring.md#stored-runs-and-logs). Null keeps all.";
    journalMiB = limit 1024 "The most that the host's journal takes. Null leaves systemd's limit: a tenth of the file system, up to 4 GiB.";
  };

  config = lib.mkIf cfg.isValid {
    assertions = lib.concatLists (lib.mapAttrsToList plausible storage);

    # First, so that a line of the user's own wins.
    services.journald.extraConfig = lib.mkIf (storage.journalMiB != null) (
      lib.mkBefore "SystemMaxUse=${toString storage.journalMiB}M"
    );

    systemd = lib.mkIf (storage.maxMiB != null) {
      timers.takt-prune = {
        wantedBy = [ "timers.target" ];
        timerConfig = {
          OnActiveSec = "1h";
          OnUnitActiveSec = "6h";
        };
      };
      services.takt-prune = {
        description = "Limit on stored runs and traces";
        unitConfig.RequiresMountsFor = "/var/lib/takt";
        serviceConfig = {
          Type = "oneshot";
          ExecStart = "${lib.getExe cfg.package} prune --max-mib ${toString storage.maxMiB}";
          # Evidence beyond the limit raises an alert, and fails no switch.
          SuccessExitStatus = 1;
        };
      };
    };
  };
}
