# Each guest's service is microvm.nix's, with takt around its start and its stop.
{
  config,
  lib,
  pkgs,
  ...
}:

let
  cfg = config.takt;
  takt = lib.getExe cfg.package;

  dropIn = name: "systemd/system/microvm@${name}.service.d/overrides.conf";

  helperNames = [
    "macvtap-interfaces"
    "pci-devices"
    "set-booted"
    "tap-interfaces"
    "virtiofsd"
  ];
  # A switch that removes a guest must not stop it.
  outlastsRemoval.X-StopOnRemoval = false;

  # A guest that has only been switched to has no CPUs or pages yet.
  onlyIfBooted = name: { ConditionPathExists = "/run/booted-system/etc/${dropIn name}"; };

  # "!" starts as root in the sandbox, and takt then becomes the guest's user.
  step =
    name: prefix: command:
    if cfg.guestMachines.${name}.hasOwnUser then
      "${lib.defaultTo "!" prefix}${takt} guest ${command} ${name} --own-user"
    else
      "${toString prefix}${takt} guest ${command} ${name}";

  # For taps and mounts, and for the copies and folders of a first start.
  tools = with pkgs; [
    iproute2
    coreutils
    util-linux
    gnutar
    bzip2
    gzip
    xz
    zstd
  ];

  services = name: guest: {
    # It would point a guest that restarts after a crash at a system that is only
    # staged. takt keeps the `current` link itself.
    "install-microvm-${name}".enable = false;

    "microvm@${name}" = {
      overrideStrategy = "asDropin";
      path = lib.mkForce tools;
      wants = [
        "takt-apply.service"
        "takt-watch.service"
      ]
      ++ lib.optionals guest.realTime [
        "takt-release@${name}.service"
        "takt-supervise@${name}.service"
      ];
      after = [
        "takt-apply.service"
        "takt-watch.service"
      ];
      unitConfig = outlastsRemoval // onlyIfBooted name;
      # microvm.nix does the same for the guests that it knows.
      restartIfChanged = lib.mkIf guest.isImage false;
      startLimitIntervalSec = guest.restart.withinSeconds;
      startLimitBurst = guest.restart.maxStarts;
      serviceConfig = {
        # "+" runs as root. "" drops microvm.nix's commands, which run programs, some as
        # root, from a folder that QEMU's user owns.
        ExecStartPre = [
          (step name null "provide")
          (step name "+" "prepare")
        ];
        ExecStart = [
          ""
          (step name null "run")
        ];
        ExecStartPost = [
          ""
          "+${takt} guest pin ${name}"
        ];
        ExecStop = [
          ""
          "+${takt} guest stop ${name}"
        ];
        ExecStopPost = [
          ""
          "+${takt} guest clean-up ${name}"
        ];
        # A first start may copy a large disk. The other steps have deadlines of their own.
        TimeoutStartSec = 1800;
        TimeoutStopSec = guest.shutdown.timeoutSeconds + 30;

        # QEMU writes only to these folders, so it cannot choose its next runner.
        RuntimeDirectory = guest.runtimeFolder;
        RuntimeDirectoryMode = "0700";
        StateDirectory = "takt/guests/${name}";
        LogsDirectory = "takt/${name}";
        LogsDirectoryMode = "0700";
        # The channel's folder is always here: a guest keeps its channel past a switch that removes it.
        ReadWritePaths = map (path: "-${path}") (
          lib.catAttrs "path" (lib.filter (it: it.writable) cfg.guestMachines.${name}.neededFiles)
          ++ [ guest.channelFolder ]
        );
        WorkingDirectory = guest.stateFolder;
        ProtectSystem = "strict";
        ProtectHome = true;
        PrivateTmp = true;
        NoNewPrivileges = true;
        # A guest could otherwise leave a set-user-id program in a share.
        RestrictSUIDSGID = true;
      };
    };
  };

  helpers = lib.genAttrs (map (helper: "microvm-${helper}@") helperNames) (_: {
    # They read the `current` link.
    after = [ "takt-apply.service" ];
    # The guest requires them, and so would stop with them.
    unitConfig = outlastsRemoval;
  });

  ownServices = {
    "takt-release@" = {
      description = "Release of the control services in guest %i";
      partOf = [ "microvm@%i.service" ];
      after = [ "microvm@%i.service" ];
      unitConfig = outlastsRemoval // onlyIfBooted "%i";
      restartIfChanged = false;
      serviceConfig = {
        ExecStart = "${takt} guest release %i";
        Restart = "on-failure";
        RestartSec = 5;
      };
    };
    "takt-supervise@" = {
      description = "Supervision of guest %i";
      partOf = [ "microvm@%i.service" ];
      # So that it stops after the guest, and keeps the journal of a shutdown.
      before = [ "microvm@%i.service" ];
      after = [ "takt-apply.service" ];
      unitConfig = outlastsRemoval // onlyIfBooted "%i";
      restartIfChanged = false;
      startLimitIntervalSec = 0;
      serviceConfig = {
        ExecStart = "${takt} guest supervise %i";
        Restart = "on-failure";
        RestartSec = 1;
      };
    };
  };

  # A leading colon leaves a folder that exists as it is.
  sharedFolder = share: {
    name = share.source;
    value.d = {
      user = ":microvm";
      group = ":kvm";
      mode = ":0755";
    };
  };
  files =
    name: guest:
    lib.listToAttrs (
      map sharedFolder (lib.filter (it: it.source != null && !it.readOnly) (lib.attrValues guest.shares))
    )
    // lib.optionalAttrs guest.channel.enable {
      ${guest.channelFolder}.d = {
        user = "microvm";
        inherit (guest.channel) group;
        mode = "0750";
      };
    }
    // {
      # A switch that removes the guest removes its drop-in from /etc. This one then takes
      # over, so that the guest is still pinned if it restarts before the reboot.
      "/run/${dropIn name}".L.argument = "/run/booted-system/etc/${dropIn name}";
      "${config.microvm.stateDir}/${name}".d = {
        user = "microvm";
        group = "kvm";
        mode = "0755";
      };
    };
in
{
  config.systemd = lib.mkIf cfg.isValid {
    services = lib.mkMerge (
      [
        helpers
        ownServices
      ]
      ++ lib.mapAttrsToList services cfg.layout.guests
    );
    tmpfiles.settings."20-takt" = lib.concatMapAttrs files cfg.layout.guests;
  };
}
