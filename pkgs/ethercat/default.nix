# nixpkgs' IgH master, for one guest's kernel.
{
  lib,
  ethercat,
  kernelPackages,
  # The guest's Xenomai, if it has the Cobalt core.
  cobalt,
}:

let
  # Through RTDM, a Cobalt thread stays in real time.
  rtdm = lib.optionals (cobalt != null) [
    "--enable-rtdm"
    "--with-xenomai-dir=${cobalt}"
  ];
  # The generic driver calls Linux, and Cobalt's lean kernel is not made for the other cards.
  unfitForCobalt = [
    "generic"
    "ccat"
    "e100"
    "e1000"
    "r8169"
  ];
in
{
  library =
    if cobalt == null then
      ethercat
    else
      ethercat.overrideAttrs (previous: {
        configureFlags = previous.configureFlags ++ rtdm;
        # Xenomai would add examples to the build, which nobody installs.
        postPatch = previous.postPatch or "" + ''
          : >examples/Makefile.am
        '';
        # Fortified calls such as __open_2 would bypass libcobalt's wrappers.
        hardeningDisable = previous.hardeningDisable or [ ] ++ [ "fortify" ];
      });

  modules = kernelPackages.ethercat.overrideAttrs (previous: {
    configureFlags =
      previous.configureFlags
      ++ rtdm
      ++ lib.optionals (cobalt != null) (map (lib.enableFeature false) unfitForCobalt);
    # IgH's own drivers give Linux no port to tune, so they start with no pause frames and no
    # energy saving. They poll, which leaves nothing to coalesce.
    postPatch = previous.postPatch or "" + ''
      sed -i -E \
        -e 's/(requested_mode = (e1000|igc)_fc_)default;/\1none;/' \
        -e 's/(eee_disable = )false;/\1true;/' \
        -e 's/(eee_advert = )MDIO_EEE_100TX \| MDIO_EEE_1000T;/\10;/' \
        devices/{e1000e/netdev,igb/igb_main,igb/e1000_82575,igc/igc_main}-*-ethercat.c
    '';
  });
}
