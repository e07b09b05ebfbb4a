# What sets the live tunings: at boot, in a switch, and while the machine runs.
{
  config,
  lib,
  pkgs,
  ...
}:

let
  cfg = config.takt;
  inherit (config.networking) firewall nftables;
  emptyChain = hook: "chain on_${hook} { type filter hook ${hook} priority 0; };";
  emptyChains = lib.concatMapStringsSep " " emptyChain [
    "prerouting"
    "input"
    "forward"
    "output"
    "postrouting"
  ];
in
{
  config = lib.mkIf cfg.isValid {
    # A check, because only that can stop a switch before it has changed anything, and it
    # runs again when the same switch is repeated. It sorts last, after the checks that can veto.
    system.preSwitchChecks.zz-takt = ''
      ${lib.getExe cfg.package} switch --plan ${cfg.planFile} "''${2-}"
    '';

    systemd.services.takt-apply = {
      description = "Real-time tunings";
      wantedBy = [ "multi-user.target" ];
      # A system that has only been switched to takt is not isolated yet.
      unitConfig.ConditionPathExists = "/run/booted-system/etc/takt/plan.json";
      restartIfChanged = false;
      serviceConfig = {
        Type = "oneshot";
        RemainAfterExit = true;
        ExecStart = "${lib.getExe cfg.package} apply";
      };
    };

    # The kernel counts a hook's chains over all namespaces. This one lasts while the unit is active.
    systemd.services.takt-firewall-hooks =
      lib.mkIf (cfg.tuning.holdFirewallHooks && (firewall.enable || nftables.enable))
        {
          description = "Empty chains that keep a firewall reload from interrupting the guests";
          wantedBy = [ "multi-user.target" ];
          before = [ "takt-apply.service" ];
          serviceConfig = {
            Type = "oneshot";
            RemainAfterExit = true;
            PrivateNetwork = true;
            ExecStart = ''${pkgs.nftables}/bin/nft "table inet takt { ${emptyChains} }"'';
          };
        };

    systemd.services.takt-watch = {
      description = "Care of late interrupts, late devices and starving threads";
      wantedBy = [ "multi-user.target" ];
      wants = [ "takt-apply.service" ];
      after = [ "takt-apply.service" ];
      unitConfig = {
        ConditionPathExists = "/run/booted-system/etc/takt/plan.json";
        # The guests outlast a switch that removes takt, and so must this.
        X-StopOnRemoval = false;
      };
      # A switch would otherwise leave a spinning vCPU unwatched for the whole of its activation.
      stopIfChanged = false;
      startLimitIntervalSec = 0;
      serviceConfig = {
        ExecStart = "${lib.getExe cfg.package} watch";
        Restart = "always";
        RestartSec = 5;
      };
    };
  };
}
