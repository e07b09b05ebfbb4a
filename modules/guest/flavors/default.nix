# The flavors of a NixOS guest. A new one is a file here and a row below:
#
#   module           what it adds to the guest
#   core             what makes it real-time, which decides how `takt` audits and measures it; or null
#   library          the name of its Xenomai in pkgs, if it has one
#   xenomaiOptions   which of a guest's `xenomai.*` options apply
{
  cobalt = {
    module = ./cobalt.nix;
    core = "cobalt";
    library = "xenomai";
    xenomaiOptions = [
      "drivers"
      "kernelSource"
      "source"
    ];
  };
  mercury = {
    module = ./mercury.nix;
    core = "mercury";
    library = "xenomai-mercury";
    xenomaiOptions = [ "source" ];
  };
  nixos = {
    module = ./nixos.nix;
    core = null;
    library = null;
    xenomaiOptions = [ ];
  };
  preempt-rt = {
    module = ./preempt-rt.nix;
    core = "preempt-rt";
    library = null;
    xenomaiOptions = [ ];
  };
}
