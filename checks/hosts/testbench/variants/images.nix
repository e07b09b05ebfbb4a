# Two guests that were built elsewhere. The rig puts their files in /var/lib/images.
{ lib, ... }:

{
  networking.bridges.br0.interfaces = [ ];

  takt = {
    machine.cpus = lib.mkForce "0-2";
    machine.memoryMiB = lib.mkForce 6144;
    guests = lib.mkForce {
      # The shape of the thesis' QEMU script, with nothing of takt's inside.
      thesis = {
        flavor = "image";
        cpus = "1";
        memoryMiB = 2048;
        latency.periodUs = 10000;
        interfaces = [
          {
            bridge = "br0";
            model = "e1000";
            mac = "02:00:00:00:00:01";
          }
        ];
        shares.data.seed = "/var/lib/images/data.tar.gz";
        image = {
          core = "preempt-rt";
          machine = "pc";
          kernel = "/var/lib/images/bzImage";
          initrd = "/var/lib/images/initrd";
          commandLine = "root=/dev/sda rw console=ttyS0 quiet idle=poll threadirqs vendor.option='a b'";
          uefi = {
            enable = true;
            code = "/var/lib/images/ovmf.code.qcow2";
            variables = "/var/lib/images/ovmf.vars.qcow2";
            format = "qcow2";
          };
          disks = [
            {
              name = "root";
              file = "/var/lib/images/rootfs.ext4";
              bus = "ide";
            }
          ];
          access = "console";
          login.passwordFile = "/var/lib/images/password";
        };
      };
      # It boots through its own loader, and has the agent.
      vendor = {
        flavor = "image";
        cpus = "2";
        idle = "halt";
        memoryMiB = 512;
        pageSize = "2M";
        latency.periodUs = 10000;
        interfaces = [ { bridge = "br0"; } ];
        image = {
          core = "preempt-rt";
          uefi.enable = true;
          disks = [
            {
              name = "boot";
              file = "/var/lib/images/boot.img";
              use = "read-only";
            }
            {
              name = "root";
              file = "/var/lib/images/agent-rootfs.qcow2";
              format = "qcow2";
              use = "in-place";
            }
          ];
        };
      };
    };
  };
}
