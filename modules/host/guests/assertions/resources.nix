# A guest's name, CPUs, memory and limits.
{
  lib,
  cfg,
  guest,
  cpuList,
  matches,
  namesOf,
  others,
  require,
  requireOf,
  requireWithin,
  ...
}:

let
  inherit (guest) cpus isolatedVcpus numaNode;
  inherit (cfg.layout) machineCpus;
  absentCpus = lib.subtractLists machineCpus cpus;
  cpuRivals = lib.filter (other: !lib.mutuallyExclusive other.cpus cpus) others;

  pageMiB = guest.pageKiB / 1024;
  nodes = cfg.machine.nodeMemoryMiB;
  isOnKnownNode = numaNode != null && 0 <= numaNode && numaNode < lib.length nodes;
  neighbours = lib.filter (it: it.numaNode == numaNode) ([ guest ] ++ others);
  nodeGuestsMiB = lib.foldl' (sum: it: sum + it.memoryMiB) 0 neighbours;
  # The firmware and the kernel's own tables keep a part of each node from becoming pages.
  nodeReserveMiB = 1024;
  nodeless = lib.filter (
    it: it.realTime && it.pageSize == guest.pageSize && it.numaNode == null
  ) others;
in
[
  # It becomes a host name, a unit name and part of a socket's path.
  (require (matches "[a-zA-Z]([a-zA-Z0-9_-]{0,30}[a-zA-Z0-9])?" guest.name) "takt.guests.<name>"
    guest.name
    "is not a valid name. Use at most 32 letters, digits, '_' and '-'; begin with a letter and end with a letter or digit."
  )
  (requireOf "cpus" (
    cpus != [ ] || !guest.realTime && guest.declared.cpus == [ ]
  ) "is not a list of one or more CPUs. ${cpuList.syntax}")
  (requireOf "cpus" (
    !lib.elem 0 cpus
  ) "includes CPU 0, which keeps the host's time and cannot be isolated. Choose another CPU.")
  (requireOf "cpus" (absentCpus == [ ] || machineCpus == [ ])
    "names CPU ${cpuList.format absentCpus}, which is not in takt.machine.cpus. Choose among ${cpuList.format (lib.remove 0 machineCpus)}."
  )
  (requireOf "cpus" (
    cpuRivals == [ ]
  ) "shares a CPU with guest ${namesOf cpuRivals}. Give each guest CPUs of its own.")
  (requireOf "isolatedVcpus"
    (isolatedVcpus != null && lib.all (vcpu: 0 < vcpu && vcpu < lib.length cpus) isolatedVcpus)
    "is not a list of the guest's vCPUs. They count from 0 to ${toString (lib.length cpus - 1)}, and vCPU 0 cannot be isolated."
  )

  (lib.optional (!guest.realTime) (requireWithin 32 1048576 "memoryMiB"))
  (requireOf "memoryMiB"
    (!guest.realTime || guest.memoryMiB > 0 && lib.mod guest.memoryMiB pageMiB == 0)
    "is not a whole number of ${guest.pageSize} pages. Use a positive multiple of ${toString pageMiB}, or another pageSize."
  )
  (requireOf "numaNode" (
    numaNode == null || isOnKnownNode || (nodes == [ ] && numaNode >= 0)
  ) "is no node of this machine. Nodes count from 0, as in takt.machine.nodeMemoryMiB.")
  (requireOf "numaNode"
    (!isOnKnownNode || nodeGuestsMiB + nodeReserveMiB <= lib.elemAt nodes numaNode)
    "cannot hold the ${toString nodeGuestsMiB} MiB of guest ${namesOf neighbours} and ${toString nodeReserveMiB} MiB for the host. Lower memoryMiB, or move a guest."
  )
  (requireOf "numaNode" (numaNode == null || nodeless == [ ])
    "reserves ${guest.pageSize} pages by node, but guest ${namesOf nodeless} would take them from any. Give that guest a numaNode too."
  )

  (requireWithin 1 99 "vcpuPriority")
  (requireOf "latency.maxUs" (guest.latency.maxUs > 0) "cannot be met. Use a limit above 0.")
  (requireWithin 20 1000000 "latency.periodUs")
  (requireWithin 1 3600 "shutdown.timeoutSeconds")
  (requireWithin 1 1000 "restart.maxStarts")
  (requireWithin 60 2592000 "restart.withinSeconds")
  (requireWithin 1 64 "consoleLogMiB")
  (requireWithin 200 100000 "clock.maxSlewPpm")
]
