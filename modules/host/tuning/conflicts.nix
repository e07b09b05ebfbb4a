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
  inherit (import ../../lib/require.nix { inherit lib; }) require;
  cpuList = import ../../lib/cpus.nix { inherit lib; };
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
      options = [
        "services.ananicy.enable"
        "services.irqbalance.enable"
        "services.scx.enable"
        "services.system76-scheduler.enable"
        "services.tuned.enable"
      ];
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

  # The kernel takes - and _ in a name for the same.
  keyOf = word: lib.replaceStrings [ "-" ] [ "_" ] (lib.head (lib.splitString "=" word));
  spelt = word: keyOf word + lib.substring (lib.stringLength (keyOf word)) (-1) word;

  # What modules/host defines is takt's own.
  definitions = lib.partition (
    it: lib.hasPrefix "${toString ../.}/" (toString it.file)
  ) options.boot.kernelParams.definitionsWithLocations;
  ownWords = lib.concatLists (lib.catAttrs "value" definitions.right);
  # A pool of huge pages of a size that no guest has conflicts with nothing.
  hasOtherPool = lib.any (word: matches "hugepagesz=.*" word && !lib.elem word ownWords);
  foreignWords = lib.concatMap (
    words: if hasOtherPool words then lib.filter (word: !matches "hugepagesz?=.*" word) words else words
  ) (lib.catAttrs "value" definitions.wrong);
  otherWords = lib.filter (
    word: !lib.elem (spelt word) ownWords && !lib.elem word cfg.toleratedKernelParams
  ) foreignWords;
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

  # Only warned of, because a released declaration may hold it.
  isAboutSplitLocks = word: keyOf word == "split_lock_detect";

  contradiction =
    word:
    let
      sameKey = lib.filter (other: keyOf other == keyOf word);
      ours = sameKey ownWords;
      isHarmless =
        # These add up, or any value will do.
        keyOf word == "intel_iommu"
        || matches "panic=-?[1-9][0-9]*" word
        || isAboutSplitLocks word
        # Here the kernel obeys the last word.
        || keyOf word == "clocksource" && lib.elem (lib.last (sameKey config.boot.kernelParams)) ours;
    in
    require (ours == [ ] || isHarmless) "boot.kernelParams.*" word
      "contradicts takt's ${toString ours}. Remove it, and use takt's option for it.";

  missingWords = lib.subtractLists config.boot.kernelParams cfg.kernelParameters;

  affinity =
    option: value:
    let
      cpus = lib.defaultTo [ ] (cpuList.parse null (toString value));
      taken = lib.intersectLists layout.isolatedCpus cpus;
    in
    lib.optional (value != null) (
      require (taken == [ ]) option value
        "puts host threads on the isolated CPU ${cpuList.format taken}. Choose among ${cpuList.format layout.housekeepingCpus}."
    );
  serviceAffinities =
    name: service:
    lib.optionals service.enable (
      affinity "systemd.services.${lib.strings.escapeNixIdentifier name}.serviceConfig.CPUAffinity" (
        service.serviceConfig.CPUAffinity or null
      )
    );

  inherit (config.boot.kernelPackages) kernel;
  saysYes = settings: settings.PREEMPT_RT.tristate or null == "y";
  mayBeRealTime =
    # Of a kernel with a hand-made configuration, only the audit can tell.
    !kernel ? structuredExtraConfig
    || saysYes kernel.structuredExtraConfig
    || saysYes kernel.configfile.structuredConfig
    || lib.any (it: lib.hasInfix "PREEMPT_RT y" it.extraConfig or "") kernel.kernelPatches;

  governor = config.powerManagement.cpuFreqGovernor;
in
{
  options.takt.toleratedKernelParams = lib.mkOption {
    type = lib.types.listOf lib.types.str;
    default = [ ];
    example = [ "pcie_aspm=off" ];
    description = "Words of `boot.kernelParams` that evaluation lets pass although they undo a tuning. The audit still judges their effect.";
  };

  config.warnings = lib.mkIf (cfg.isValid && lib.any isAboutSplitLocks ownWords) (
    map (
      word:
      "boot.kernelParams has ${word}, which can stop a vCPU for 10 ms. Remove it, or set takt.tuning.disableSplitLockDetection = false."
    ) (lib.filter isAboutSplitLocks otherWords)
  );

  # A stage leaves tunings out on purpose, and the full system beside it is checked.
  config.assertions = lib.mkIf (cfg.isValid && cfg.stage == null) (
    lib.concatMap protect protected
    ++ map contradiction otherWords
    ++ affinity "systemd.settings.Manager.CPUAffinity" (
      config.systemd.settings.Manager.CPUAffinity or null
    )
    ++ lib.concatLists (lib.mapAttrsToList serviceAffinities config.systemd.services)
    ++ [
      (require (missingWords == [ ]) "boot.kernelParams" config.boot.kernelParams
        "lacks takt's ${toString missingWords}. Do not use mkForce on it; each has an option in takt.tuning."
      )
      (require mayBeRealTime "boot.kernelPackages" kernel.name
        "is not a PREEMPT_RT kernel. Remove it, or set PREEMPT_RT in its structuredExtraConfig."
      )
      (require (governor == null || governor == "performance" || cfg.tuning.fullSpeed == "none")
        "powerManagement.cpuFreqGovernor"
        governor
        ''lets the frequency move under the guest. Remove it, or set takt.tuning.fullSpeed = "none".''
      )
    ]
  );
}
