# A guest's supervision.
{
  lib,
  guest,
  option,
  require,
  requireOf,
  requireWithin,
  ...
}:

let
  inherit (guest) health;
in
[
  (requireWithin 2 600 "health.hangSeconds")
  (requireWithin 1 86400 "health.startSeconds")
  (requireWithin 1 64 "health.journalMiB")
  (requireWithin 0 65536 "health.coreDumpsMiB")
  (requireWithin 1 3600 "health.probation.seconds")
  (requireOf "health.onHang" (
    health.onHang == "report" || health.heartbeat || health.cycle || health.watchdog
  ) "has nothing to tell a hang by. Turn on health.heartbeat, health.cycle or health.watchdog.")
  (requireOf "health.probation.enable" (
    !health.probation.enable || health.heartbeat || guest.controlServices == [ ]
  ) "cannot see the control services. Turn health.heartbeat on, or remove it.")
  (requireOf "health.trace" (
    !health.trace || health.cycle
  ) "waits for a miss that no program reports. Set health.cycle too, or remove it.")
  (lib.mapAttrsToList (
    name: command:
    require (command != [ ]) (option "health.probation.checks.${name}") command
      "is no command. Give a program and its arguments, or null."
  ) health.probation.checks)
]
