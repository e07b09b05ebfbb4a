# Many declarations in one evaluation. Each is given by the start of the message that it must cause.
{ lib }:

{
  refusedTogether = cases: {
    message = lib.attrNames cases;
    module.imports = lib.attrValues cases;
  };
  warnedTogether = cases: {
    warns = lib.attrNames cases;
    module.imports = lib.attrValues cases;
  };
}
