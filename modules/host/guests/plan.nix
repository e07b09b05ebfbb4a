# The guests in plan.json. pkgs/takt/crates/model/src/guest.rs reads them.
{ config, lib }:

let
  cfg = config.takt;
  ordinaryPageKiB = 4;

  kindOf =
    guest:
    if guest.isImage then
      {
        inherit (guest.image) core;
        console_login =
          if guest.image.access == "console" then
            {
              inherit (guest.image.login) user;
              password_file = guest.image.login.passwordFile;
            }
          else
            null;
      }
    else
      {
        inherit (guest) idle;
        isolated_vcpus = guest.isolatedVcpus;
        user_space = map (it: "${it}") cfg.guestMachines.${guest.name}.userSpace;
        kernel_modules = "${cfg.guestMachines.${guest.name}.kernelModules}";
      };

  channelOf =
    guest:
    lib.optionalAttrs guest.channel.enable {
      channel = {
        inherit (guest.channel) slots doorbell;
        max_message_bytes = guest.channel.maxMessageBytes;
        folder = guest.channelFolder;
      };
    };

  # Only those that are set, since an older takt refuses a key that it does not know.
  extrasOf =
    guest:
    lib.filterAttrs
      (
        _: it:
        !lib.elem it [
          null
          false
          [ ]
        ]
      )
      {
        inherit (guest) polling;
        inherit (cfg.guestMachines.${guest.name}) tpm;
        usb = map (lib.filterAttrs (_: it: it != null)) guest.usb;
        screen_password_file = guest.screen.passwordFile;
        required_in_trials = guest.requiredInTrials;
        follows_host_clock = guest.clock.followsHost;
      };

  busOf =
    { ethercat, ... }:
    lib.optionalAttrs ethercat.enable {
      ethercat = {
        inherit (ethercat) port slaves;
        has_native_driver = ethercat.master == "igh" && ethercat.driver == "native";
        cycle_us = ethercat.cycleUs;
        max_round_trip_us = ethercat.maxRoundTripUs;
        max_jitter_us = ethercat.maxJitterUs;
      };
    };
in
lib.mapAttrs (
  name: guest:
  kindOf guest
  // channelOf guest
  // busOf guest
  // extrasOf guest
  // {
    cpus = if guest.cpus == [ ] then cfg.layout.housekeepingCpus else guest.cpus;
    flavor = lib.defaultTo guest.flavor (guest.traits.core or null);
    pci = map (card: { inherit (card) address id; }) guest.pci;
    pinned = guest.isPinned;
    memory_mib = guest.memoryMiB;
    page_kib = if guest.hasHugePages then guest.pageKiB else ordinaryPageKiB;
    numa_node = if guest.hasHugePages then guest.numaNode else null;
    vcpu_priority = guest.vcpuPriority;
    vsock_cid = guest.vsockCid;
    runner = "${cfg.runners.${name}}";
    runner_link = "${config.microvm.stateDir}/${name}/current";
    qmp_socket = guest.qmpSocket;
    control_services = guest.controlServices;
    health = with guest.health; {
      inherit heartbeat cycle watchdog;
      hang_s = hangSeconds;
      restarts_on_hang = onHang == "restart";
      start_s = startSeconds;
      traces = trace;
      journal_mib = journalMiB;
      core_dumps_mib = coreDumpsMiB;
      probation = {
        is_in_trials = probation.enable;
        duration_s = probation.seconds;
        checks = lib.filterAttrs (_: it: it != null) probation.checks;
      };
    };
    latency = {
      max_us = guest.latency.maxUs;
      period_us = guest.latency.periodUs;
    };
    interrupts = {
      cpus = if guest.isPinned then guest.interruptCpus else null;
      inherit (guest.interrupts) priority;
    };
    host_network =
      if guest.pci == [ ] then
        {
          management = null;
          declared = [ ];
        }
      else
        cfg.hostNetwork;
    interfaces = map (it: { inherit (it) tap bridge; }) guest.interfaces;
    first_start_files = cfg.guestMachines.${name}.firstStartFiles;
    needed_files = cfg.guestMachines.${name}.neededFiles;
    shutdown = {
      inherit (guest.shutdown) request;
      timeout_s = guest.shutdown.timeoutSeconds;
    };
    console_log_mib = guest.consoleLogMiB;
  }
)
