# CPU lists in the kernel's syntax (lib/bitmap-str.c). pkgs/takt/crates/model/src/cpu_set.rs reads the same.
{ lib }:

let
  # The size of the C library's affinity mask.
  maxCpus = 1024;

  # The kernel reads each number into an unsigned int.
  maxNumber = 4294967295;

  # "4", "2-5", "all", or "0-7:1/2", which takes the first 1 of every 2. N is the last CPU.
  parseSpan =
    lastCpu: span:
    let
      digits = "(0*[0-9]{1,10}|N)";
      afterAll = builtins.match "[aA][lL][lL](:.*)?" span;
      range = if afterAll == null then span else "0-N${toString afterAll}";
      parts = builtins.match "${digits}(-${digits}(:${digits}/${digits})?)?" range;
      part =
        index: fallback:
        let
          text = builtins.elemAt parts index;
        in
        if text == null then
          fallback
        else if text == "N" then
          lastCpu
        else
          lib.toIntBase10 text;
      first = part 0 null;
      last = part 2 first;
      used = part 4 1;
      group = part 5 1;
      isValid =
        parts != null
        && (lastCpu != null || !lib.elem "N" parts)
        && first <= last
        && last < maxCpus
        && 0 < group
        && group <= maxNumber
        && used <= group;
    in
    if isValid then
      lib.filter (cpu: lib.mod (cpu - first) group < used) (lib.range first last)
    else
      null;

  # A set, as searching a list of 1024 CPUs for each of them is slow.
  byName = cpus: lib.listToAttrs (map (cpu: lib.nameValuePair (toString cpu) cpu) cpus);

  # Each run of consecutive CPUs, from sorted numbers.
  runsOf =
    cpus:
    let
      members = byName cpus;
      firsts = lib.filter (cpu: !members ? ${toString (cpu - 1)}) cpus;
      lasts = lib.filter (cpu: !members ? ${toString (cpu + 1)}) cpus;
    in
    lib.zipListsWith (first: last: {
      inherit first last;
      size = last - first + 1;
    }) firsts lasts;

  formatRuns = lib.concatMapStringsSep "," (
    run: toString run.first + lib.optionalString (run.size > 1) "-${toString run.last}"
  );

  stridedSpans =
    runs:
    let
      inherit (lib.head runs) first size;
      step = (lib.elemAt runs 1).first - first;
      # The range's end may cut the last run short.
      countFrom =
        index:
        let
          run = lib.elemAt runs index;
        in
        if index == lib.length runs || run.first != first + index * step || run.size > size then
          index
        else if run.size < size then
          index + 1
        else
          countFrom (index + 1);
      even = lib.take (countFrom 1) runs;
      stride = "${toString first}-${toString (lib.last even).last}:${toString size}/${toString step}";
    in
    if runs == [ ] then
      [ ]
    else if lib.length even > 1 && lib.stringLength stride < lib.stringLength (formatRuns even) then
      [ stride ] ++ stridedSpans (lib.drop (lib.length even) runs)
    else
      [ (formatRuns (lib.take 1 runs)) ] ++ stridedSpans (lib.tail runs);
in
rec {
  syntax = ''Write CPU numbers below ${toString maxCpus}, as in "4", "2-3,5" or [ 4 ].'';
  # A bare number could mean either.
  misfit = "is not a CPU list, which names CPUs and does not count them. ${syntax}";

  type = with lib.types; either str (listOf int);

  # Sorted CPU numbers, or null when the value is no CPU list.
  # `lastCpu` is what N stands for, and where "all" ends; null forbids both.
  parse =
    lastCpu: value:
    let
      words = lib.filter (word: lib.isString word && word != "") (builtins.split "[,[:space:]]+" value);
      spans = map (parseSpan lastCpu) (if lib.isList value then map toString value else words);
    in
    if lib.elem null spans then
      null
    else
      lib.sort lib.lessThan (lib.attrValues (byName (lib.concatLists spans)));

  # [ 0 1 2 3 5 ] gives "0-3,5".
  format = cpus: formatRuns (runsOf cpus);

  # [ 1 3 5 7 9 ] gives "1-9:1/2". Only the kernel reads that: systemd, TuneD and taskset do not.
  formatForKernel = cpus: lib.concatStringsSep "," (stridedSpans (runsOf cpus));
}
