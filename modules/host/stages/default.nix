# The thesis' ladder of tunings, and other recipes, as boot entries. docs/tuning.md explains them.
{ config, lib, ... }:

let
  cfg = config.takt;
  tunings = import ../tuning/table { inherit config lib; };

  ladder = [
    "untuned"
    "firmware"
    "kernel"
    "host"
    "qemu"
  ];
  # recipes.nix has them.
  recipes = [
    "thesis"
    "peer"
  ];
  stages = ladder ++ recipes;
  indexOf = stage: lib.lists.findFirstIndex (it: it == stage) null stages;
  rung = if cfg.followsRecipe then "firmware" else cfg.stage;
  lacks = stage: cfg.stage != null && indexOf rung < indexOf stage;
  # Above the user's own mkForce.
  impose = lib.mkOverride 40;
in
{
  imports = [
    ./recipes.nix
    ./tour.nix
  ];

  options.takt = {
    stages = lib.mkOption {
      type = lib.types.listOf (lib.types.enum stages);
      default = [ ];
      example = ladder;
      description = ''
        Extra boot entries with only the tunings up to that [stage](tuning.md#stages), or with another
        recipe, for [`takt tour`](performance.md) to measure. They never start control services, and are never a rollback target.
      '';
    };
    stage = lib.mkOption {
      type = lib.types.nullOr (lib.types.enum stages);
      default = null;
      internal = true;
      description = "Which stage this system is. Null is the full one.";
    };
    followsRecipe = lib.mkOption {
      type = lib.types.bool;
      default = lib.elem cfg.stage recipes;
      internal = true;
      readOnly = true;
      description = "Whether this stage is tuned by somebody else's recipe.";
    };
    isolatesCpus = lib.mkOption {
      type = lib.types.bool;
      default = cfg.followsRecipe || !lacks "kernel";
      internal = true;
      readOnly = true;
      description = "False in the first stages, where every CPU does housekeeping.";
    };
  };

  config = lib.mkMerge [
    (lib.mkIf cfg.isValid {
      systemd.services.systemd-bless-boot = {
        # Or a switch from within a stage would bless the stage's entry.
        unitConfig.ConditionKernelCommandLine = "!takt.stage";
        # A rebuild may have renamed or removed the booted entry, and the unit would then fail.
        restartIfChanged = false;
      };
      specialisation = lib.genAttrs cfg.stages (stage: {
        configuration.takt = { inherit stage; };
      });
    })
    (lib.mkIf (cfg.stage != null) {
      takt = {
        tuning = lib.mapAttrs (_: it: lib.mkIf (lacks it.stage) (impose it.off)) tunings.all;
        guestStage = {
          pinned = cfg.stage == "peer" || !lacks "host";
          tunedQemu = cfg.followsRecipe || !lacks "qemu";
        };
        # So it is never tried, and never kept.
        gate.enable = impose false;
      };
      # By this, `takt gate stage` knows the entry and marks it bad. It must stay so.
      boot.kernelParams = [ "takt.stage=${cfg.stage}" ];
      systemd.services.systemd-bless-boot.enable = false;
      boot.loader.systemd-boot.sortKey = impose "~takt-stage-${toString (indexOf cfg.stage)}";
    })
  ];
}
