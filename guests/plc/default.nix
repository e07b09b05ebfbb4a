# The controller: a Xenomai Cobalt guest. The host that imports it gives it CPUs and cards.
{
  takt.guests.plc = {
    flavor = "cobalt";
    memoryMiB = 4096;
    latency.maxUs = 50;
    health = {
      onHang = "restart";
      probation.enable = true;
    };
  };
}
