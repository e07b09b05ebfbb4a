# Xenomai's libraries on PREEMPT_RT, measured by `latency`.
{
  imports = [
    ./preempt-rt.nix
    ./xenomai.nix
  ];
}
