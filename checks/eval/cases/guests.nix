# The guests' declarations, in the form of machine.nix. Those that do not hide each other share
# an evaluation, and each has its message.
{ lib }:

let
  plc = settings: { takt.guests.plc = settings; };
  # Each message begins with the guest's options.
  refused = messages: module: {
    inherit module;
    message = map (message: "takt.guests.${message}") messages;
  };
  image = settings: {
    flavor = "image";
    image = {
      core = "cobalt";
    }
    // settings;
  };
  disk =
    name: settings:
    {
      inherit name;
      file = "/srv/${name}.img";
    }
    // settings;
  tap = id: mac: {
    microvm.interfaces = [
      {
        inherit id mac;
        type = "tap";
      }
    ];
  };

  systemOf = config: name: config.microvm.vms.${name}.config.config;
  imageArguments =
    config:
    lib.splitString " " (lib.replaceStrings [ "'" "\n" ] [ "" "" ] config.takt.runners.plc.text);
in
{
  impossible = {
    guestLimits =
      refused
        [
          "plc.isolatedVcpus = [ 0 ] is not a list of the guest's"
          "plc.memoryMiB = 513 is not a whole number of 2M"
          "plc.numaNode = -1 is no node"
          "plc.shutdown.timeoutSeconds = 0 is out of"
          ''plc.shutdown.request = "console" needs an image''
          "plc.restart.maxStarts = 0 is out of"
          "plc.restart.withinSeconds = 0 is out of"
          "plc.consoleLogMiB = 0 is out of"
          "plc.health.hangSeconds = 1 is out of"
          "plc.health.startSeconds = 0 is out of"
          "plc.health.journalMiB = 65 is out of"
          "plc.health.coreDumpsMiB = -1 is out of"
          "plc.health.probation.seconds = 0 is out of"
          "plc.health.probation.checks.arm = [ ] is no command"
          ''plc.health.onHang = "restart" has nothing to tell a hang by''
          "plc.health.probation.enable = true cannot see"
          "plc.health.trace = true waits for a miss"
          "plc.vsockCid = 2 is out of"
          "plc.channel.slots = 1000 is not a power of two"
          "plc.channel.slots = 1000 makes a ring of over 16 MiB"
          "plc.interrupts.priority = 100 is out of"
          ''plc.interfaces.*.bridge = "br0,x" is not''
          ''plc.interfaces.*.mac = "03:00:00:00:00:01" is not a unicast''
          ''plc.shares.<tag> = "a,b" is not''
          ''plc.shares.both.source = "/srv/x" is a folder of yours''
          ''plc.shares.home.source = "/home/me" is in a folder''
          ''plc.shares.odd.seed = "/srv/a,b" is not a plain''
        ]
        (plc {
          isolatedVcpus = [ 0 ];
          channel = {
            enable = true;
            slots = 1000;
            maxMessageBytes = 65536;
          };
          memoryMiB = 513;
          pageSize = "2M";
          numaNode = -1;
          shutdown = {
            timeoutSeconds = 0;
            request = "console";
          };
          restart = {
            maxStarts = 0;
            withinSeconds = 0;
          };
          consoleLogMiB = 0;
          controlServices = [ "press" ];
          health = {
            heartbeat = false;
            onHang = "restart";
            trace = true;
            hangSeconds = 1;
            startSeconds = 0;
            journalMiB = 65;
            coreDumpsMiB = -1;
            probation = {
              enable = true;
              seconds = 0;
              checks.arm = [ ];
            };
          };
          vsockCid = 2;
          interrupts.priority = 100;
          interfaces = [
            {
              bridge = "br0,x";
              mac = "03:00:00:00:00:01";
            }
          ];
          shares = {
            "a,b" = { };
            both = {
              source = "/srv/x";
              seed = "/srv/x.tar";
            };
            home.source = "/home/me";
            odd.seed = "/srv/a,b";
          };
        });

    guestClashes =
      refused
        [
          "plc.vsockCid = 7 is also that of guest hmi"
          "plc.numaNode = 1 cannot hold the 2048 MiB of guest plc and hmi"
          "plc.numaNode = 1 reserves 1G pages by node, but guest io"
          "far.numaNode = 2 is no node"
          ''plc.interrupts.cpus = "3" is not a list of housekeeping CPUs''
          "io.channel.maxMessageBytes = 0 is out of"
          "hmi.interrupts.priority = 1 would let the vCPU starve"
        ]
        {
          takt.machine.nodeMemoryMiB = [
            6144
            2048
          ];
          takt.guests = {
            plc = {
              vsockCid = 7;
              numaNode = 1;
              interrupts.cpus = "3";
            };
            hmi = {
              cpus = "3";
              vsockCid = 7;
              numaNode = 1;
              interrupts = {
                cpus = "3";
                priority = 1;
              };
            };
            io = {
              cpus = "2";
              channel = {
                enable = true;
                maxMessageBytes = 0;
              };
            };
            far = {
              cpus = "1";
              numaNode = 2;
            };
          };
        };

    clashesWithMicrovm =
      refused
        [
          ''plc.interfaces.*.mac = "02:00:00:00:00:0a" is used twice''
          ''plc.config.microvm.interfaces.*.id = "vm-plc" is used twice''
          "plc.vsockCid = 3 is also that of another"
          ''plc.pci.*.address = "0000:03:00.0" is also in''
          ''plc.channel.group = "operators" is no group of the host''
        ]
        {
          takt.guests.plc = {
            interfaces = [
              {
                bridge = "br0";
                mac = "02:00:00:00:00:0A";
              }
            ];
            pci = [
              {
                address = "03:00.0";
                id = "5112:2200";
              }
            ];
            config = tap "vm-plc" "02:00:00:00:00:0b";
            channel = {
              enable = true;
              group = "operators";
            };
          };
          microvm.vms.office.config = {
            imports = [ (tap "vm-plc" "02:00:00:00:00:0a") ];
            system.stateVersion = "26.11";
            microvm.vsock.cid = 3;
            microvm.devices = [
              {
                bus = "pci";
                path = "0000:03:00.0";
              }
            ];
          };
        };

    optionsOfAnotherFlavor =
      refused
        (
          map (option: ''plc.flavor = "image" has no use for ${option}'') [
            "xenomai.drivers"
            "xenomai.kernelSource"
            "xenomai.source"
            "config"
            "controlServices"
            "disableMitigations"
            "isolatedVcpus"
            "a share's mountPoint"
          ]
          ++ [
            "plc.image.kernel = null leaves nothing to boot"
            ''hmi.flavor = "cobalt" has no use for image.kernel''
          ]
        )
        {
          takt.guests.hmi = {
            cpus = "3";
            image.kernel = "/srv/bzImage";
          };
          takt.guests.plc = {
            flavor = "image";
            xenomai = {
              drivers.card.src = ./.;
            }
            // lib.genAttrs [ "source" "kernelSource" ] (_: {
              src = ./.;
              version = "1";
            });
            config.networking.firewall.enable = false;
            controlServices = [ "robot" ];
            disableMitigations = true;
            isolatedVcpus = [ ];
            shares.data.mountPoint = "/data";
          };
        };

    pollingOnOneCobaltVcpu =
      refused
        [
          "plc.polling = true is for the flavors"
          "plc.polling = true needs the guest's last vCPU isolated"
        ]
        (plc {
          polling = true;
        });

    unbootableImage =
      refused
        [
          "plc.image.kernel = null leaves the boot to the disk's own loader"
          ''plc.image.machineVersion = "newest" is not''
          ''plc.image.uefi.code = "/srv/ovmf.fd" does not fit''
          ''plc.image.machine = "pc" has room for 4''
          ''plc.image.login.user = "a;b" is not''
          ''plc.image.initrd = "initrd" is not a plain''
          ''plc.image.disks.*.name = "twice" is not''
          ''plc.image.disks.*.file = "/tmp/x" is in a folder''
          ''plc.image.disks.*.use = "read-only" is impossible on IDE''
          ''plc.image.disks.*.use = "in-place" needs a file outside''
        ]
        (
          plc (image {
            initrd = "initrd";
            machine = "pc";
            machineVersion = "newest";
            uefi.code = "/srv/ovmf.fd";
            login.user = "a;b";
            disks = map (it: it // { bus = "ide"; }) [
              (disk "twice" { })
              (disk "twice" { })
              (disk "lost" { file = "/tmp/x"; })
              (disk "fixed" { use = "read-only"; })
              (disk "stored" {
                file = ./guests.nix;
                use = "in-place";
              })
            ];
          })
        );
  };

  possible = {
    pagesByNodeAndSize = {
      module.takt.guests = {
        plc.numaNode = 1;
        hmi = {
          cpus = "3";
          numaNode = 0;
          memoryMiB = 2048;
        };
        io = {
          cpus = "2";
          pageSize = "2M";
          memoryMiB = 100;
          vsockCid = 3;
        };
      };
      wordsOf =
        config:
        config.boot.kernelParams
        ++ lib.mapAttrsToList (name: it: "${name}:${toString it.vsock_cid}") config.takt.plan.guests;
      has = [
        "hugepages=0:2,1:1"
        "hugepagesz=2M"
        "hugepages=50"
        "io:3"
        "hmi:4"
        "plc:5"
      ];
    };

    hostsPortsAreKnownAndCardsGetNoLease = {
      module = {
        imports = [
          (plc {
            pci = [
              {
                address = "03:00.0";
                id = "8086:1533";
              }
            ];
          })
        ];
        takt.gate.managementInterface = "br0";
        networking = {
          useNetworkd = true;
          bridges.br0.interfaces = [ "eno1" ];
          interfaces.eno2.ipv4.addresses = [
            {
              address = "192.0.2.1";
              prefixLength = 24;
            }
          ];
        };
      };
      wordsOf =
        config:
        config.takt.plan.guests.plc.host_network.declared
        ++ lib.splitString "\n" config.systemd.network.units."98-takt-cards.network".text;
      has = [
        "eno1"
        "eno2"
        "Path=pci-0000:03:00.0"
        "Name=!br0 eno2 eno1"
        "Unmanaged=true"
      ];
    };

    untunedStage = {
      module.takt.guestStage.tunedQemu = false;
      wordsOf = config: config.boot.kernelParams ++ (systemOf config "plc").microvm.qemu.extraArgs;
      has = [ "memory-backend-memfd,id=takt-ram,size=1024M" ];
      lacks = [
        "hugepagesz=1G"
        "mem-lock=on"
      ];
    };

    cobaltFromOwnSources = {
      module = plc {
        cpus = "1-5";
        isolatedVcpus = "3-N";
        xenomai = {
          source = {
            src = ../../../pkgs/xenomai;
            version = "3.9";
          };
          kernelSource = {
            src = ../../../pkgs/linux-dovetail;
            version = "6.12.1";
          };
          drivers.card.src = ../../../pkgs/linux-dovetail;
        };
      };
      wordsOf =
        config:
        let
          inherit (systemOf config "plc") boot services system;
          inherit (boot.kernelPackages) kernel;
        in
        builtins.seq system.build.toplevel.drvPath (
          boot.kernelParams
          ++ boot.kernelModules
          ++ lib.catAttrs "name" (boot.extraModulePackages ++ services.udev.packages ++ kernel.kernelPatches)
        );
      has = [
        "xenomai.supported_cpus=0x1f"
        "xenomai.allowed_group=400"
        "isolcpus=managed_irq,domain,3-4"
        "irqaffinity=0-2"
        "card"
        "rtdm-card-6.12.1"
        "xenomai-cobalt-3.9"
        "cobalt-3.9"
      ];
    };

    mercury = {
      warns = [ "takt.guests.plc.config.microvm.devices takes whatever" ];
      module = plc {
        config.microvm.devices = [
          {
            bus = "pci";
            path = "0000:03:00.0";
          }
        ];
        flavor = "mercury";
        ownUser = false;
        idle = "halt-in-guest";
        disableMitigations = true;
      };
      wordsOf =
        config:
        let
          guest = systemOf config "plc";
        in
        builtins.seq config.takt.runners.plc.drvPath (
          guest.boot.kernelParams
          ++ guest.microvm.qemu.extraArgs
          ++ lib.splitString "," guest.microvm.cpu
          ++ lib.catAttrs "pname" (
            guest.systemd.services.takt-agent.path ++ [ guest.boot.kernelPackages.kernel ]
          )
        );
      has = [
        "mitigations=off"
        "monitor=off"
        "xenomai-mercury"
        "linux-rt"
        "mem-lock=on,cpu-pm=on"
      ];
      lacks = [
        "idle=poll"
        "kvm-pit.lost_tick_policy=discard"
      ];
    };

    polling = {
      warns = [ "takt.guests.plc.polling = true is judged by no trial" ];
      module = plc {
        flavor = "mercury";
        cpus = "3-5";
        polling = true;
        controlServices = [ "cycle" ];
        config.systemd.services.cycle = {
          wantedBy = [ "multi-user.target" ];
          script = "true";
        };
      };
      wordsOf =
        config:
        with systemOf config "plc";
        boot.kernelParams ++ lib.attrNames systemd.services.cycle.environment;
      has = [
        "nohz_full=1-2"
        "tsc=reliable"
        "TAKT_POLLING"
      ];
    };

    cobaltWithAChannel = {
      module = plc {
        channel.enable = true;
        pci = [
          {
            address = "0000:03:00.0";
            id = "5112:2200";
          }
        ];
      };
      wordsOf =
        config:
        let
          guest = systemOf config "plc";
          responder = guest.systemd.services.takt-doorbell.serviceConfig;
        in
        builtins.seq config.takt.runners.plc.drvPath (
          guest.boot.kernelParams
          ++ guest.microvm.qemu.extraArgs
          ++ lib.catAttrs "pname" guest.boot.extraModulePackages
          ++ lib.splitString "," guest.microvm.cpu
          ++ lib.splitString " " responder.ExecStartPre
        );
      has = [
        "nopat"
        "host-phys-bits-limit=39"
        "ivshmem-doorbell,chardev=takt-doorbell,vectors=1"
        "rtdm-takt-doorbell"
        "takt_doorbell"
      ];
      lacks = [ "vfio-pci" ];
    };

    volumesWithoutIoUring = {
      module = plc {
        config.microvm.volumes =
          map
            (name: {
              image = "${name}.img";
              mountPoint = "/var/lib/${name}";
              size = 64;
            })
            [
              "robot"
              "logs"
            ];
      };
      wordsOf = config: (systemOf config "plc").microvm.qemu.extraArgs;
      has = map (id: "drive.${id}.aio=threads") [
        "store"
        "vdb"
        "vdc"
      ];
      lacks = [ "drive.vda.aio=threads" ];
    };

    imageWithAChannel = {
      module = plc (
        image { disks = [ (disk "root" { }) ]; }
        // {
          channel = {
            enable = true;
            doorbell = false;
          };
        }
      );
      wordsOf = imageArguments;
      has = [ "socket,id=takt-channel,path=/run/takt-channels/plc/channel-qemu.sock" ];
      lacks = [ "ivshmem-doorbell,chardev=takt-doorbell,vectors=1" ];
    };

    imageFromTheStoreOnSata = {
      module = plc (image {
        uefi = {
          enable = true;
          code = "/srv/ovmf.fd";
        };
        disks = [
          (disk "root" {
            file = ./guests.nix;
            bus = "ide";
          })
          (disk "data" { bus = "ide"; })
        ];
      });
      wordsOf = imageArguments;
      has = [
        "if=pflash,format=raw,file=/var/lib/takt/guests/plc/firmware/ovmf.raw"
        "id=disk-root,if=none,format=raw,file=/var/lib/takt/guests/plc/disks/root.raw"
        "ide-hd,bus=ide.0,drive=disk-root,bootindex=0"
        "ide-hd,bus=ide.1,drive=disk-data"
      ];
      lacks = [ "-kernel" ];
    };
  };
}
