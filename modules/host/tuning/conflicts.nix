# Other NixOS settings that would silently undo the tunings.
{
  config,
  lib,
  options,
  ...
}:

let
  cfg = config.takt;
  inherit (cfg) layout;
  inherit (import ../../lib/require.nix { inherit lib; }) advise require verdictsOn;
  kernelChecks = import ../../lib/system/kernel.nix {
    inherit config lib options;
    prefix = "";
    ownFolder = ../.;
    tolerated = cfg.toleratedKernelParams;
  };
  inherit (kernelChecks)
    keyOf
    otherWords
    ownWords
    spelt
    ;
  units = import ../../lib/system/units.nix {
    inherit config lib;
    prefix = "";
  };
  tunings = import ./table { inherit config lib; };

  matches = pattern: text: builtins.match pattern text != null;
  isUnset =
    value:
    lib.elem value [
      null
      false
    ];

  # Each victim says what undoes it, and how to give it up instead.
  protected = [
    {
      name = "the guests' isolation";
      wayOut = "";
      options = units.balancers;
    }
    {
      name = "the guests' huge pages";
      wayOut = "";
      sysctls = "vm\\.nr_hugepages(_mempolicy)?";
      mayBeZero = false;
      sysfs = ".*/hugepages-1048576kB/nr_hugepages";
    }
  ]
  ++ lib.optional (lib.any (guest: guest.pci != [ ]) (lib.attrValues cfg.guests)) {
    name = "the IOMMU, which the guests' cards need";
    wayOut = "";
    parameters = [
      "(intel_iommu|amd_iommu|iommu|intremap)=(.*,)?off(,.*)?"
      "nointremap"
    ];
  }
  ++ lib.optional (layout.idleCpus != [ ]) {
    name = "takt.machine.idleCpus, by taking them offline";
    wayOut = ", or take them out of takt.machine";
    parameters = [ "nosmt(=force)?|.*=.*,nosmt" ];
  }
  ++ lib.mapAttrsToList (
    name: it:
    it.undoneBy
    // {
      name = "takt.tuning.${name}";
      wayOut = ", or set that to ${lib.generators.toPretty { } it.off}";
    }
  ) tunings.active;

  # Ours too, since takt.tuning.disableSmt can be the rival.
  suspectWords = otherWords ++ lib.intersectLists [ "nosmt" ] ownWords;

  sysfsFiles = lib.mapAttrsToListRecursive (path: value: {
    option = lib.showOption (lib.splitString "." "boot.kernel.sysfs" ++ path);
    path = "/sys/${lib.concatStringsSep "/" path}";
    inherit value;
  }) (removeAttrs config.boot.kernel.sysfs [ "_module" ]);

  protect =
    victim:
    let
      refuse =
        holds: option: value:
        require holds option value "would undo ${victim.name}. Remove it${victim.wayOut}.";
      option =
        name:
        let
          value = lib.attrByPath (lib.splitString "." name) null config;
        in
        refuse (isUnset value) name value;
      parameter =
        word:
        refuse (
          !lib.any (pattern: matches pattern (spelt word)) victim.parameters or [ ]
        ) "boot.kernelParams.*" word;
      isHarmless =
        value:
        value == null
        ||
          victim.mayBeZero or true
          && lib.elem value [
            false
            0
            "0"
          ];
      sysctlsIn =
        option: sysctls:
        lib.mapAttrsToList (name: value: refuse (isHarmless value) ''${option}."${name}"'' value) (
          lib.filterAttrs (name: _: victim ? sysctls && matches victim.sysctls name) sysctls
        );
    in
    map option victim.options or [ ]
    ++ map parameter (lib.optionals (victim ? parameters) suspectWords)
    ++ sysctlsIn "boot.kernel.sysctl" config.boot.kernel.sysctl
    ++ sysctlsIn "takt.tuning.sysctls" cfg.tuning.sysctls
    ++ map (it: refuse (it.value == null) it.option it.value) (
      lib.filter (it: victim ? sysfs && matches victim.sysfs it.path) sysfsFiles
    );

  # Only warned of, because a released declaration may hold them.
  isAboutKfence = word: keyOf word == "kfence.sample_interval";
  isAboutSplitLocks = word: keyOf word == "split_lock_detect";
  splitLocks = lib.partition isAboutSplitLocks otherWords;

  # systemd-boot names the initrd there, as NixOS has named its copy.
  loadersWords = lib.optional config.boot.loader.systemd-boot.enable "initrd=/EFI/nixos/${kernelChecks.anyHash}-${config.system.build.initialRamdisk.name}-initrd.efi";

  moduleName = lib.replaceString "-" "_";
  guestsNeed = module: matches "kvm(_${cfg.machine.vendor})?|tun|vfio.*|vhost_vsock" module;
  isLoaded = module: module == "kvm" || lib.elem module (map moduleName config.boot.kernelModules);

  inherit (config.boot.kernelPackages) kernel;
  governor = config.powerManagement.cpuFreqGovernor;

  ofFullSystem = [
    (map protect protected)
    (map (word: kernelChecks.requireAgreement (!isAboutKfence word) word) splitLocks.wrong)
    (map (kernelChecks.adviseAgainst (lib.length layout.machineCpus)) otherWords)
    (kernelChecks.requireOwnWords true)
    (require (kernelChecks.mayHave "PREEMPT_RT" kernel) "boot.kernelPackages" kernel.name
      "is not a PREEMPT_RT kernel. Remove it, or set PREEMPT_RT in its structuredExtraConfig."
    )
    (require (governor == null || governor == "performance" || cfg.tuning.fullSpeed == "none")
      "powerManagement.cpuFreqGovernor"
      governor
      ''lets the frequency move under the guest. Remove it, or set takt.tuning.fullSpeed = "none".''
    )
    (map (
      module:
      advise (
        !(guestsNeed (moduleName module) && isLoaded (moduleName module))
      ) "boot.blacklistedKernelModules.*" module "can keep the guests from starting. Remove it."
    ) config.boot.blacklistedKernelModules)
    (units.requireEnabled false "takt-apply" "leaves the live tunings unset")
    (units.requireEnabled false "takt-watch" "lets a vCPU starve the host's kernel threads")
  ];
in
{
  options.takt.toleratedKernelParams = lib.mkOption {
    type = lib.types.listOf lib.types.str;
    default = [ ];
    example = [ "pcie_aspm=off" ];
    description = "Words of `boot.kernelParams`, the host's or a guest's, that evaluation lets pass although they undo a tuning. The audit still judges their effect.";
  };

  config = lib.mkIf cfg.isValid (
    lib.mkMerge [
      (verdictsOn (
        [ (kernelChecks.requireRoom (cfg.stage == null) loadersWords) ]
        # A stage leaves tunings out on purpose, and the full system beside it is checked.
        ++ lib.optionals (cfg.stage == null) ofFullSystem
      ))
      {
        warnings = map (
          word:
          "boot.kernelParams has ${word}, which can stop a vCPU for 10 ms. Remove it, or set takt.tuning.disableSplitLockDetection = false."
        ) (lib.optionals (lib.any isAboutSplitLocks ownWords) splitLocks.right);
      }
    ]
  );
}
