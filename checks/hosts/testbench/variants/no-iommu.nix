# As with VT-d off in the firmware. The kernel obeys the last word.
{ lib, ... }:

{
  boot.kernelParams = lib.mkAfter [ "intel_iommu=off" ];
}
