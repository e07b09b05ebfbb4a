# The guest follows the host's clock. control.nix steps it at the release; chrony only slews it.
{
  lib,
  pkgs,
  taktGuest,
  utils,
  ...
}:

let
  # chrony bounds the clock's rate and its catching up apart.
  halfPpm = toString (taktGuest.clock.maxSlewPpm / 2);
  directives = [
    # Each reading is a few hypercalls, so there is one in 4 s.
    "refclock PHC /dev/ptp_kvm poll 4 dpoll 2"
    "maxdrift ${halfPpm}"
    "maxslewrate ${halfPpm}"
    "cmdport 0"
  ]
  ++ lib.optional (!taktGuest.realTime) "makestep 1 -1";
  release = lib.optional taktGuest.realTime "takt-released.service";
in
lib.mkIf taktGuest.clock.followsHost {
  boot.kernelModules = [ "ptp_kvm" ];
  services.timesyncd.enable = lib.mkDefault false;
  environment.systemPackages = [ pkgs.chrony ];

  # Not NixOS' own, which may step the clock whenever it starts.
  systemd.services.takt-clock = {
    description = "Following the host's clock";
    wantedBy = [ "multi-user.target" ];
    requires = release;
    after = release;
    startLimitIntervalSec = 0;
    serviceConfig = {
      ExecStart = "${lib.getExe' pkgs.chrony "chronyd"} -d -u root ${utils.escapeSystemdExecArgs directives}";
      Restart = "always";
      RestartSec = 16;
      # vCPU 0 is never isolated.
      CPUAffinity = 0;
      RuntimeDirectory = "chrony";
      RuntimeDirectoryMode = "0700";
      CapabilityBoundingSet = "CAP_SYS_TIME";
    };
  };
}
