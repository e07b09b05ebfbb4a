# The huge pages that the guests live in.
{ config, lib, ... }:

let
  cfg = config.takt;
  hosted = lib.filter (guest: guest.hasHugePages) (lib.attrValues cfg.layout.guests);
  bySize = builtins.groupBy (guest: guest.pageSize) hosted;
  pagesOf = lib.foldl' (sum: guest: sum + guest.memoryMiB * 1024 / guest.pageKiB) 0;

  # "4", or "0:1,1:3" for one page on node 0 and three on node 1.
  count =
    guests:
    if (lib.head guests).numaNode == null then
      toString (pagesOf guests)
    else
      lib.concatMapAttrsStringSep "," (node: onNode: "${node}:${toString (pagesOf onNode)}") (
        builtins.groupBy (guest: toString guest.numaNode) guests
      );
  pool = size: guests: [
    "hugepagesz=${size}"
    "hugepages=${count guests}"
  ];
in
{
  options.takt.hugePages1GiB = lib.mkOption {
    type = lib.types.int;
    internal = true;
    readOnly = true;
    default = pagesOf bySize."1G" or [ ];
    description = "How many 1 GiB pages the guests need, on all nodes together.";
  };

  config.boot.kernelParams = lib.mkIf cfg.isValid (
    lib.optional (bySize ? "1G") "default_hugepagesz=1G"
    ++ lib.concatLists (lib.mapAttrsToList pool bySize)
  );
}
