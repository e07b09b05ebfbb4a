# As on a board whose IOMMU cannot remap interrupts.
{
  boot.kernelParams = [ "intremap=off" ];
}
