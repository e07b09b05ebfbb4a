# The systems of the scenario `replace`, in the form of generations.nix.
{ lib }:

{
  installed = "old";
  common = {
    imports = [ (import ./generations.nix { inherit lib; }).common ];
    takt.guests.plc = {
      shares.notes = { };
      shares.recipes.source = "/srv/recipes";
      config.microvm.volumes = [
        {
          image = "data.img";
          mountPoint = "/data";
          size = 16;
        }
      ];
    };
  };
  changes = {
    old = { };
    moved.takt.guests.plc.pci = lib.mkForce [
      {
        address = "0000:02:00.0";
        id = "8086:10d3";
        fieldbus = true;
      }
    ];
  };
}
