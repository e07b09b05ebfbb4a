# The remedy for each option that is easily given in the wrong shape. Only options that
# `takt.requirements` reads may be here: the others may depend on `takt.isValid`.
{ lib, options, ... }:

let
  inherit (import ../../../lib/shapes.nix { inherit lib; }) misfitsOf;
  cpuList = import ../../../lib/cpus.nix { inherit lib; };
in
{
  options.misfits = lib.mkOption {
    type = lib.types.raw;
    internal = true;
    readOnly = true;
    description = "The failed assertions on values of the wrong shape.";
    default = with options; [
      (misfitsOf cpus cpuList.misfit)
      (misfitsOf isolatedVcpus cpuList.misfit)
      (misfitsOf interrupts.cpus cpuList.misfit)
      (misfitsOf memoryMiB "is not a number of MiB. Write it as in 4096.")
      (misfitsOf latency.maxUs "is not a number of microseconds. Write it as in 50.")
      (misfitsOf controlServices ''is not a list of services' names. Write it as in [ "robot" ].'')
      (misfitsOf pci ''is not a list of cards, each with its address and id. Write it as in [ { address = "0000:03:00.0"; id = "5112:2200"; } ], and copy both from 'lspci -Dnn'.'')
      (misfitsOf interfaces ''is not a list of ports, each with its bridge. Write it as in [ { bridge = "br0"; } ].'')
      (misfitsOf usb ''is not a list of devices, each with its id or port. Write it as in [ { id = "064f:03e9"; } ].'')
      (misfitsOf serialPorts ''is not a list of devices. Write it as in [ "/dev/ttyS1" ].'')
      (misfitsOf shares ''is not a set of shares by their tags. Write it as in { recipes.source = "/var/lib/takt/recipes"; }.'')
      (misfitsOf image.disks ''is not a list of disks, each with its name and file. Write it as in [ { name = "root"; file = "/var/lib/takt/images/rootfs.ext4"; } ].'')
    ];
  };
}
