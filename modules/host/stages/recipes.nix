# Two other ways to tune the same machine, as stages. They get none of takt's kernel
# parameters or upkeep, only the guest, its huge pages, and the firmware's stage.
{
  config,
  lib,
  pkgs,
  ...
}:

let
  cfg = config.takt;
  cpuList = import ../../lib/cpus.nix { inherit lib; };
  inherit (cfg.layout) housekeepingCpus isolatedCpus;
  isolated = cpuList.formatForKernel isolatedCpus;
  words = text: lib.filter (word: word != "") (lib.splitString " " (lib.replaceString "\n" " " text));
  # Above stages.nix, which turns the tunings off.
  impose = lib.mkOverride 30;

  guestServices =
    settingsOf:
    lib.mapAttrs' (
      name: guest: lib.nameValuePair "microvm@${name}" (settingsOf guest)
    ) cfg.layout.realTimeGuests;

  # As Pamuk prints it, with the parameters that do not exist.
  thesis = {
    boot.kernelParams = words ''
      isolcpus=${isolated} rcu_nocbs=${isolated} rcu_nocb_poll nohz_full=${isolated} nohz=on
      rdt=l3cat nmi_watchdog=0 idle=poll clocksource=tsc tsc=reliable audit=0 skew_tick=1
      intel_pstate=disable intel.max_cstate=0 intel_idle.max_cstate=0 processor.max_cstate=0
      processor_idle.max_cstate=0 nosoftlockup no_timer_check nospectre_v2 spectre_v2_user=off
      kvm.kvmclock_periodic_sync=N kvm_intel.ple_gap=0 irqaffinity=0
      systemd.cpu_affinity=${cpuList.format housekeepingCpus}
    '';
    takt.tuning = lib.mapAttrs (_: impose) {
      sysctls = {
        "kernel.sched_rt_runtime_us" = -1;
        "kernel.timer_migration" = 0;
      };
      confineWorkqueues = true;
      hideRcuStalls = true;
      ignoreCorrectedErrors = true;
    };
    # All of QEMU's threads get the guest's CPUs and the top priority.
    systemd.services = guestServices (guest: {
      serviceConfig.ExecStartPost = lib.mkAfter [
        "+${pkgs.util-linux}/bin/taskset --all-tasks --cpu-list --pid ${cpuList.format guest.cpus} $MAINPID"
        "+${pkgs.util-linux}/bin/chrt --all-tasks --fifo --pid 99 $MAINPID"
      ];
    });
  };

  # TuneD's profile for real-time hosts, with threads placed as in libvirt's real-time guide.
  peer = {
    # TuneD would hand these to GRUB and modprobe. `make bench` holds them against its own list.
    boot.kernelParams = words ''
      skew_tick=1 tsc=reliable rcupdate.rcu_normal_after_boot=1
      isolcpus=managed_irq,domain,${isolated} intel_pstate=disable nosoftlockup
      nohz=on nohz_full=${isolated} rcu_nocbs=${isolated} irqaffinity=${cpuList.formatForKernel housekeepingCpus}
      kvm.kvmclock_periodic_sync=0 kvm.nx_huge_pages=0 kvm_intel.ple_gap=0
    '';
    services.tuned = {
      enable = true;
      ppdSupport = false;
    };
    # Copies, because TuneD writes to some.
    environment.etc =
      lib.mapAttrs'
        (
          name: text:
          lib.nameValuePair "tuned/${name}" {
            inherit text;
            mode = "0644";
          }
        )
        {
          active_profile = "";
          profile_mode = "manual\n";
          bootcmdline = "";
          "realtime-variables.conf" = "";
          "realtime-virtual-host-variables.conf" = ''
            isolated_cores=${cpuList.format isolatedCpus}
            isolate_managed_irq=Y
          '';
        };
    systemd.services =
      guestServices (_: {
        requires = [ "takt-peer.service" ];
        after = [ "takt-peer.service" ];
      })
      // {
        # Its module options and boot entries would outlast the stage.
        tuned = {
          overrideStrategy = "asDropin";
          serviceConfig = {
            ProtectSystem = true;
            TemporaryFileSystem = "/etc/modprobe.d";
          };
        };
        # It returns when the profile is in effect, and fails if it is not.
        takt-peer = {
          description = "TuneD's profile for real-time hosts";
          requires = [ "tuned.service" ];
          after = [ "tuned.service" ];
          serviceConfig = {
            Type = "oneshot";
            RemainAfterExit = true;
            ExecStart = "${config.services.tuned.package}/bin/tuned-adm profile realtime-virtual-host";
          };
        };
      };
  };
in
{
  options.takt.guests = lib.mkOption {
    type = lib.types.attrsOf (
      lib.types.submodule { config.vcpuPriority = lib.mkIf (cfg.stage == "peer") (impose 1); }
    );
  };

  config = lib.mkMerge [
    (lib.mkIf (cfg.stage == "thesis") thesis)
    (lib.mkIf (cfg.stage == "peer") peer)
    (lib.mkIf cfg.followsRecipe { systemd.services.takt-watch.enable = false; })
  ];
}
