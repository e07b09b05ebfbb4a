# A module that gives a system the flake's own package set, which has takt's overlay already.
# A set for each system would double the time and the memory that the checks take to evaluate.
pkgs:
{ lib, ... }:

{
  nixpkgs = {
    inherit pkgs;
    overlays = lib.mkForce [ ];
  };
}
