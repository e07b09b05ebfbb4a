# The slices of ordinary guests. takt sets their CPUs and memory itself, by the active plan.
{ config, lib, ... }:

let
  cfg = config.takt;

  # Beside system.slice, as a weight counts only among its like. It outlasts a restart of the guest,
  # which so changes no cgroup of a vCPU. pkgs/takt/src/guest/process.rs knows the name.
  sliceOf = guest: "takt_ordinary_${toString guest.vsockCid}";

  units = guest: {
    # No CPUQuota: on PREEMPT_RT, it can stop a thread that holds a lock which a vCPU needs.
    slices.${sliceOf guest}.sliceConfig.CPUWeight = guest.limits.cpuWeight;
    services."microvm@${guest.name}" = {
      path = lib.mkForce [ config.systemd.package ];
      serviceConfig = {
        Slice = "${sliceOf guest}.slice";
        # If the host runs out of memory, this goes first.
        OOMScoreAdjust = 1000;
      };
    };
  };
in
{
  config.systemd = lib.mkIf cfg.isValid (
    lib.mkMerge (map units (lib.attrValues cfg.layout.ordinaryGuests))
  );
}
