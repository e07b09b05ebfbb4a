# Changes to the kernel's x86-64 defconfig. The build fails if a `yes`, `module` or `no` does not hold,
# so options that defconfig already sets are listed too where a guest depends on them.
{ lib }:

let
  inherit (lib.kernel)
    yes
    module
    no
    option
    ;
  set = value: names: lib.genAttrs names (_: value);
in
lib.mergeAttrsList [
  # The Cobalt core, and the drivers behind `autotune`, `latency -t1` and real-time sockets.
  (set yes [
    "XENOMAI"
    "DOVETAIL"
    "IRQ_PIPELINE"
    "XENO_OPT_VFILE"
    "XENO_OPT_STATS"
    "XENO_DRIVERS_AUTOTUNE"
    "XENO_DRIVERS_TIMERBENCH"
    "XENO_DRIVERS_RTIPC"
    "HIGH_RES_TIMERS"
    "CPU_ISOLATION"
  ])

  # Sources of latency that Cobalt warns about. The host owns frequency and idle states.
  (set no [
    "ACPI_PROCESSOR"
    "CPU_FREQ"
    "COMPACTION"
    # Each of these would bring back CPU_FREQ or page migration.
    "SCHED_MC_PRIO"
    "NUMA"
  ])

  # A q35 machine under KVM. takt stops a guest with Ctrl-Alt-Del on the PS/2 keyboard.
  (set yes [
    "SMP"
    "KVM_GUEST"
    "PTP_1588_CLOCK_KVM"
    "X86_X2APIC"
    "ACPI"
    "ACPI_BUTTON"
    "PCI_MSI"
    "SERIAL_8250_CONSOLE"
    "VT"
    "SERIO_I8042"
    "KEYBOARD_ATKBD"
  ])

  # What microvm.nix boots from.
  (set yes [
    "BLK_DEV_INITRD"
    "RD_ZSTD"
    "VIRTIO_PCI"
    "VIRTIO_MMIO"
    "VIRTIO_BLK"
    "VIRTIO_NET"
    "VIRTIO_CONSOLE"
    "HW_RANDOM_VIRTIO"
    "VSOCKETS"
    "VIRTIO_VSOCKETS"
    "NET_9P_VIRTIO"
    "9P_FS"
    "FUSE_FS"
    "VIRTIO_FS"
    "EROFS_FS"
    "EROFS_FS_ZIP"
    "OVERLAY_FS"
    "EXT4_FS"
  ])

  # What NixOS and systemd need. NixOS does not check system.requiredKernelConfig on this kind of kernel.
  (set yes [
    "MODULES"
    "BINFMT_ELF"
    "DEVTMPFS"
    "CGROUPS"
    "INOTIFY_USER"
    "SIGNALFD"
    "TIMERFD"
    "EPOLL"
    "NET"
    "UNIX"
    "SYSFS"
    "PROC_FS"
    "FHANDLE"
    "CRYPTO_USER_API_HASH"
    "CRYPTO_HMAC"
    "CRYPTO_SHA256"
    "DMIID"
    "AUTOFS_FS"
    "TMPFS"
    "TMPFS_POSIX_ACL"
    "TMPFS_XATTR"
    "SECCOMP"
    "SECCOMP_FILTER"
    "USER_NS"
    "MEMCG"
    "BPF_SYSCALL"
    "CGROUP_BPF"
    "BLK_DEV_LOOP"
    "SECURITY_LANDLOCK"
    "SECURITY_YAMA"
    # The systemd initrd does not build without this driver, even where there is no EFI.
    "EFIVAR_FS"
    # NixOS sets vm.mmap_rnd_compat_bits.
    "IA32_EMULATION"
  ])

  # What the rules of NixOS's firewall use, through iptables or nftables.
  (set yes [
    "NETFILTER_ADVANCED"
    "NF_CONNTRACK"
    "NF_TABLES_INET"
  ])
  (set module [
    "NF_TABLES"
    "NFT_COMPAT"
    "NFT_CT"
    "NFT_FIB_INET"
    "NFT_FIB_IPV4"
    "NFT_FIB_IPV6"
    "NFT_LIMIT"
    "NFT_LOG"
    "NFT_REJECT"
    "NETFILTER_XT_MATCH_CONNTRACK"
    "NETFILTER_XT_MATCH_LIMIT"
    "NETFILTER_XT_MATCH_PKTTYPE"
    "NETFILTER_XT_TARGET_LOG"
    "IP_NF_MATCH_RPFILTER"
    "IP_NF_TARGET_REJECT"
    "IP6_NF_MATCH_RPFILTER"
    "IP6_NF_TARGET_REJECT"
  ])

  # trace-cmd and its agent, the scheduler statistics that takt reads, and /proc/config.gz.
  (set yes [
    "FTRACE"
    "TRACING"
    "FUNCTION_TRACER"
    "FUNCTION_GRAPH_TRACER"
    "DYNAMIC_FTRACE"
    "FTRACE_SYSCALLS"
    "KPROBE_EVENTS"
    "SCHED_DEBUG"
    "SCHED_INFO"
    "IKCONFIG"
    "IKCONFIG_PROC"
  ])

  # A guest program maps the channel through /dev/mem, since sysfs would map it uncached.
  (set yes [ "DEVMEM" ])

  # /dev/i2c-N, for the robot example's PCA9685.
  (set yes [ "I2C" ])
  (set module [ "I2C_CHARDEV" ])

  # Modules, so that a guest can blacklist them and leave the card to a real-time driver.
  (set module [
    "E1000"
    "E1000E"
    "IGB"
    "IGC"
  ])

  # An EtherCAT master sends raw frames: through Linux, or through RTnet and its drivers.
  (set yes [ "PACKET" ])
  (set module [
    "XENO_DRIVERS_NET"
    "XENO_DRIVERS_NET_RTPACKET"
    "XENO_DRIVERS_NET_DRV_E1000E"
    "XENO_DRIVERS_NET_DRV_IGB"
    "XENO_DRIVERS_NET_DRV_IGC"
  ])
  # RTnet would bring these by default, and they would compete with Linux' drivers for a card.
  (set no [
    "XENO_DRIVERS_NET_DRV_8139"
    "XENO_DRIVERS_NET_DRV_E1000"
    "XENO_DRIVERS_NET_DRV_EEPRO100"
  ])

  # A new compiler's warnings must not stop the build, and the release must equal `version`.
  (set no [
    "WERROR"
    "LOCALVERSION_AUTO"
  ])

  # Parts of defconfig that a guest has no use for, and checks that cost time. Their absence is not enforced.
  (set (option no) [
    "AGP"
    "ATA"
    "CFG80211"
    "DEBUG_ENTRY"
    "DEBUG_STACK_USAGE"
    "DRM"
    "HIBERNATION"
    "IOMMU_SUPPORT"
    "MACINTOSH_DRIVERS"
    "NFS_FS"
    "PCCARD"
    "SCSI"
    "SECURITY_SELINUX"
    "SOUND"
    "SUSPEND"
    "USB_SUPPORT"
    "WLAN"
  ])
]
