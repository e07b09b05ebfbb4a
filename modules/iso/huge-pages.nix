# On a PC with too little memory, 2 MiB pages on the command line leave the kernel none to
# boot in, so a live image reserves them afterwards. 1 GiB pages never take the first GiB.
{ config, lib, ... }:

let
  cfg = config.takt;
  isSmall = guest: guest.hasHugePages && guest.pageSize == "2M";
  guests = lib.optionals cfg.isValid (lib.filter isSmall (lib.attrValues cfg.layout.guests));

  # The count follows the size.
  withoutSmallPool =
    words:
    let
      index = lib.lists.findFirstIndex (word: word == "hugepagesz=2M") null words;
    in
    if guests == [ ] || index == null then
      words
    else
      lib.take index words ++ lib.drop (index + 2) words;
in
{
  options.boot.kernelParams = lib.mkOption { apply = withoutSmallPool; };

  config.systemd.services.takt-reserve-pages = lib.mkIf (guests != [ ]) {
    description = "Huge pages for the guests, if they fit";
    wantedBy = [ "takt-apply.service" ];
    before = [ "takt-apply.service" ];
    serviceConfig = {
      Type = "oneshot";
      RemainAfterExit = true;
      ExecStart = "${lib.getExe cfg.package} reserve-pages";
    };
  };
}
