# What the host and a NixOS guest must both hold to in their kernels and command lines.
{
  lib,
  config,
  options,
  # What stands before a NixOS option's name in a message.
  prefix,
  # What the modules there define is takt's own.
  ownFolder,
  tolerated,
}:

let
  inherit (import ../require.nix { inherit lib; }) advise requireIf shortened;
  cpuList = import ../cpus.nix { inherit lib; };
  matches = pattern: text: builtins.match pattern text != null;

  # x86's COMMAND_LINE_SIZE, less the final NUL.
  maxBytes = 2047;

  definitions = lib.partition (
    it: lib.hasPrefix "${toString ownFolder}/" (toString it.file)
  ) options.boot.kernelParams.definitionsWithLocations;
in
rec {
  # The kernel takes - and _ in a name for the same.
  keyOf = word: lib.replaceStrings [ "-" ] [ "_" ] (lib.head (lib.splitString "=" word));
  # As takt would write it.
  spelt =
    word:
    let
      plain = keyOf word + lib.substring (lib.stringLength (keyOf word)) (-1) word;
      parts = builtins.match "(isolcpus=([a-z_]+,)*|(nohz_full|rcu_nocbs|irqaffinity)=)(.*)" plain;
      cpus = if parts == null then null else cpuList.parse null (lib.last parts);
    in
    if cpus == null then plain else lib.head parts + cpuList.formatForKernel cpus;

  ownWords = lib.concatLists (lib.catAttrs "value" definitions.right);
  isOther = word: !lib.elem (spelt word) ownWords && !lib.elem word tolerated;
  otherWords =
    let
      # A pool of huge pages of a size that no guest has conflicts with nothing.
      hasOtherPool = lib.any (word: matches "hugepagesz=.*" word && !lib.elem word ownWords);
      withoutOtherPool =
        words:
        if hasOtherPool words then lib.filter (word: !matches "hugepagesz?=.*" word) words else words;
    in
    lib.filter isOther (lib.concatMap withoutOtherPool (lib.catAttrs "value" definitions.wrong));

  requireAgreement =
    isCertain: word:
    let
      sameKey = lib.filter (other: keyOf other == keyOf word);
      ours = sameKey ownWords;
      isHarmless =
        # These add up, or any value will do.
        keyOf word == "intel_iommu"
        || word == "tsc=nowatchdog"
        || matches "panic=-?[1-9][0-9]*" word
        # Here the kernel obeys the last word.
        || keyOf word == "clocksource" && lib.elem (lib.last (sameKey config.boot.kernelParams)) ours;
    in
    requireIf isCertain (ours == [ ] || isHarmless) "${prefix}boot.kernelParams.*" word
      "contradicts takt's ${toString ours}. Remove it, and use takt's option for it.";

  requireOwnWords =
    isCertain:
    let
      missing = lib.subtractLists (map spelt config.boot.kernelParams) config.takt.kernelParameters;
    in
    requireIf isCertain (missing == [ ]) "${prefix}boot.kernelParams" config.boot.kernelParams
      "lacks takt's ${toString missing}. Do not use mkForce on it; takt has an option for each.";

  # Words that contradict none of takt's, and still keep a system from its work.
  adviseAgainst =
    cpuCount: word:
    let
      limit = builtins.match "(maxcpus|nr_cpus|possible_cpus)=([0-9]{1,9})" (spelt word);
      dropsCpus = word == "nosmp" || limit != null && lib.toIntBase10 (lib.last limit) < cpuCount;
      stopsTheBoot = matches "single|(rd\\.)?(rescue|emergency|systemd\\.(unit=(rescue|emergency)\\.target|break=.*|confirm_spawn(=(1|yes|true|on))?))" (
        spelt word
      );
      against = isHarmful: advise (!isHarmful) "${prefix}boot.kernelParams.*" word;
    in
    [
      (against (
        dropsCpus && cpuCount > 1
      ) "leaves some of the ${toString cpuCount} declared CPUs offline. Remove it.")
      (against stopsTheBoot "makes each boot wait for a person. Remove it.")
    ];

  # Of the right length. The system's real path depends on its assertions.
  anyHash = lib.strings.replicate 32 "0";
  requireRoom =
    isCertain: loadersWords:
    let
      init = "init=${builtins.storeDir}/${anyHash}-nixos-system-${config.system.name}-${config.system.nixos.label}/init";
      words = loadersWords ++ [ init ] ++ config.boot.kernelParams;
      bytes = lib.stringLength (toString words);
      longest = lib.take 3 (
        lib.sortOn (word: -lib.stringLength word) (lib.filter (word: !matches "init(rd)?=.*" word) words)
      );
    in
    requireIf isCertain (bytes <= maxBytes) "${prefix}boot.kernelParams"
      (map shortened longest ++ [ "..." ])
      "makes a command line of ${toString bytes} bytes, and the kernel takes ${toString maxBytes}. These are its longest words. Remove some, or move a module's to boot.extraModprobeConfig. If the CPU lists are long, isolate CPUs in fewer ranges.";

  mayHave =
    symbol: kernel:
    let
      saysYes = settings: settings.${symbol}.tristate or null == "y";
    in
    # Of a kernel with a hand-made configuration, only the audit can tell.
    !kernel ? structuredExtraConfig
    || saysYes kernel.structuredExtraConfig
    || saysYes kernel.configfile.structuredConfig
    || lib.any (it: lib.hasInfix "${symbol} y" it.extraConfig or "") kernel.kernelPatches;
}
