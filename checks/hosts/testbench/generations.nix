# The systems that the rollback and switch scenarios move between. Each is a change to `common`.
{ lib }:

let
  # After the test driver's own parameters, since the kernel obeys the last word.
  kernelParameter = parameter: { boot.kernelParams = lib.mkOrder 2000 [ parameter ]; };
in
rec {
  # Any system with the gate on.
  gated = {
    boot.loader.systemd-boot = {
      enable = true;
      configurationLimit = 3;
      editor = false;
    };
    boot.loader.timeout = 0;
    takt.gate = {
      enable = true;
      acceptEmulated = true;
      durationSeconds = lib.mkDefault 4;
      loads = [ "cpu" ];
      startTimeoutSeconds = lib.mkDefault 900;
      watchdogSeconds = lib.mkDefault 300;
    };
  };

  # A job in the guest that works for three seconds at a time has been given this priority.
  # No audit sees that; only a benchmark can.
  withHog = priority: {
    takt.gate.durationSeconds = 12;
    takt.guests.plc.config =
      { pkgs, ... }:
      {
        systemd.services.testbench-diagnostics = {
          wantedBy = [ "multi-user.target" ];
          after = [ "takt-agent.service" ];
          startLimitIntervalSec = 0;
          serviceConfig = {
            ExecStart = "${pkgs.util-linux}/bin/prlimit --cpu=3 ${pkgs.util-linux}/bin/chrt -f ${toString priority} ${pkgs.coreutils}/bin/yes";
            StandardOutput = "null";
            Restart = "always";
            RestartSec = 4;
          };
        };
      };
  };

  installed = "offline";
  common = {
    imports = [ gated ];
    takt.guests.plc = {
      # Emulation's noise stays far below one second, and too-slow's stalls far above.
      latency = {
        maxUs = 1000000;
        periodUs = 1000000;
      };
      controlServices = [ "testbench-control" ];
      config =
        { pkgs, ... }:
        {
          systemd.services.testbench-control = {
            wantedBy = [ "multi-user.target" ];
            serviceConfig = {
              ExecStart = "${pkgs.coreutils}/bin/echo outputs are moving";
              StandardOutput = "tty";
            };
          };
        };
    };
  };

  changes = {
    good = { };
    offline.takt.gate = {
      startTimeoutSeconds = 2;
      managementInterface = "absent0";
    };
    too-slow = withHog 99;
    untuned = kernelParameter "clocksource=acpi_pm" // {
      takt.tuning.forceTsc = false;
    };
    mute = {
      takt.gate = {
        startTimeoutSeconds = 20;
        # So that only the guest can miss the timeout.
        checks.network = null;
      };
      takt.guests.plc.config =
        { pkgs, ... }:
        {
          systemd.services.takt-agent.serviceConfig.ExecStart = lib.mkForce "${pkgs.coreutils}/bin/sleep 1d";
        };
    };
    panicking = kernelParameter "rdinit=/no-such-init";
    emergency = kernelParameter "systemd.mount-extra=none:/broken:no-such-type";
    # Its trial lasts until the scenario breaks it.
    endless.takt.gate = {
      durationSeconds = 3600;
      watchdogSeconds = 30;
    };

    retuned.takt = {
      tuning = {
        sysctls = {
          "vm.stat_interval" = 20;
          "vm.swappiness" = 7;
        };
        disableMitigations = true;
      };
      guests.plc.config.boot.kernelParams = [ "retuned" ];
    };
    renamed.takt.guests = lib.mkForce {
      hmi = {
        flavor = "preempt-rt";
        cpus = "1";
      };
    };
    mistuned.takt.tuning.sysctls = {
      "vm.stat_interval" = 30;
      "vm.swappiness" = 999;
    };
  };
}
