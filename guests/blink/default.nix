# Makes the guest plc blink an output on its EtherCAT bus, in any NixOS flavor.
{
  takt.guests.plc = {
    ethercat.enable = true;
    health.cycle = true;
    controlServices = [ "takt-blink" ];
    # A folder on the host's disk, since the guest's own files are in memory.
    shares.retained.mountPoint = "/var/lib/retained";
    config.imports = [ ./service.nix ];
  };
}
