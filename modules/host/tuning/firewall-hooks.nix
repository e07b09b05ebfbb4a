# Empty chains on every hook of netfilter. The kernel counts a hook's chains over all network
# namespaces, and patches itself when that count leaves or reaches zero.
{
  config,
  lib,
  pkgs,
  ...
}:

let
  cfg = config.takt;
  hasFirewall = config.networking.firewall.enable || config.networking.nftables.enable;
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
  config = lib.mkIf (cfg.isValid && cfg.tuning.holdFirewallHooks && hasFirewall) {
    systemd.services.takt-firewall-hooks = {
      description = "Empty chains that keep a firewall reload from interrupting the guests";
      wantedBy = [ "multi-user.target" ];
      before = [ "takt-apply.service" ];
      serviceConfig = {
        Type = "oneshot";
        # The namespace lasts for as long as the unit is active.
        RemainAfterExit = true;
        PrivateNetwork = true;
        ExecStart = ''${pkgs.nftables}/bin/nft "table inet takt { ${emptyChains} }"'';
      };
    };
  };
}
