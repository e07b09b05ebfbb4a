# Linux with PREEMPT_RT, measured by cyclictest.
{ lib, pkgs, ... }:

{
  boot.kernelPackages = lib.mkDefault pkgs.linuxPackages-rt;
  environment.systemPackages = [ pkgs.rt-tests ];
  systemd.services.takt-agent.path = [ pkgs.rtla ];
}
