# An example: eight AMD cores with SMT left on, two guests, and metrics for Prometheus.
{
  imports = [
    ../../modules/appliance.nix
    ../../modules/disk.nix
  ];

  takt = {
    enable = true;
    machine = {
      vendor = "amd";
      cpus = "0-15";
      # The second threads of the guests' cores 5, 6 and 7.
      idleCpus = "13-15";
      memoryMiB = 16384;
    };
    guests = {
      motion = {
        flavor = "cobalt";
        cpus = "6-7";
        memoryMiB = 2048;
        health = {
          onHang = "restart";
          probation.enable = true;
        };
        # An Intel I210, for EtherCAT.
        pci = [
          {
            address = "0000:05:00.0";
            id = "8086:1533";
            fieldbus = true;
          }
        ];
      };
      logic = {
        flavor = "preempt-rt";
        cpus = "5";
        memoryMiB = 512;
        pageSize = "2M";
        health = {
          onHang = "restart";
          probation.enable = true;
        };
        latency = {
          maxUs = 200;
          periodUs = 1000;
        };
      };
    };
    tuning.cacheWays.motion = 4;
    gate.managementInterface = "enp4s0";
    metrics.exporter.enable = true;
  };

  networking = {
    hostName = "amdpc";
    firewall.interfaces.enp4s0.allowedTCPPorts = [ 9100 ];
  };
  # There is no default password, so add your key before you install.
  users.users.root.openssh.authorizedKeys.keys = [ ];

  system.stateVersion = "26.11";
}
