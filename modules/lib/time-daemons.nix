# NixOS' services that steer the clock. Two of them would pull it back and forth.
[
  "chrony"
  "ntp"
  "ntpd-rs"
  "openntpd"
  "timesyncd"
]
