# The EtherCAT example polls on vCPU 1, on a host with the services of a plant's day.
{ lib, ... }:

let
  # Three emulated CPUs may share two real ones, and so stand still in an exit or a system call.
  # RCU would take that for a CPU that is stuck in the kernel, and interrupt it.
  patientRcu.boot.kernelParams = [ "rcutree.jiffies_till_next_fqs=100" ];
in
{
  imports = [
    patientRcu
    ../../../../guests/blink
    ../../../../modules/appliance.nix
  ];

  takt = {
    machine.cpus = lib.mkForce "0-2";
    # A second spinning CPU would leave the emulator and the slaves no time.
    tuning.idle = "halt";
    guests.plc = {
      cpus = lib.mkForce "1-2";
      polling = true;
      idle = "halt";
      ethercat = {
        slaves = 3;
        cycleUs = 20000;
        maxRoundTripUs = 20000;
      };
      config.imports = [ patientRcu ];
      config.services.takt-blink = {
        cycleUs = 100000;
        output = {
          vendorId = "0x74616b74";
          productCode = "0x1";
        };
      };
    };
  };
}
