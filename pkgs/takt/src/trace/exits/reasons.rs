//! What each exit reason means, and what makes it rarer.
//!
//! The names are those of `VMX_EXIT_REASONS` (Intel, upper case) and `SVM_EXIT_REASONS` (AMD) in
//! Linux' arch/x86/include/uapi/asm/, from 6.12 to 7.2.

use std::borrow::Cow;

#[derive(Debug)]
pub struct Advice {
    /// Parted by spaces. A `*` at the start or end stands for any text.
    names: &'static str,
    pub meaning: &'static str,
    pub remedy: &'static str,
}

const fn row(names: &'static str, meaning: &'static str, remedy: &'static str) -> Advice {
    Advice {
        names,
        meaning,
        remedy,
    }
}

const RARE: &str = "Usual while the guest boots; later, find the code at the exit's rip.";
const STAY_IN_GUEST: &str =
    "Set takt.guests.NAME.idle to \"poll\" or \"halt-in-guest\". An image polls with idle=poll.";

#[rustfmt::skip]
const TABLE: &[Advice] = &[
    row("EXTERNAL_INTERRUPT interrupt",
        "An interrupt for the host came to the vCPU's CPU; on AMD, also each of the guest's timers.",
        "takt.tuning.stopTick removes the host's tick; 'takt irqs' shows what else comes."),
    row("PREEMPTION_TIMER",
        "The guest's timer expired.",
        "Expect one for each period and each tick of the guest. A longer latency.periodUs, or a guest kernel with a lower HZ, has fewer."),
    row("MSR_WRITE MSR_WRITE_IMM msr",
        "The guest wrote (on AMD, or read) a model-specific register, mostly to set its timer or end an interrupt.",
        "One for each timer is the floor. takt.tuning.apicVirtualization removes those that end an interrupt."),
    row("MSR_READ MSR_READ_IMM",
        "The guest read a model-specific register.",
        "Stop frequency and temperature monitors in the guest."),
    row("HLT hlt idle-halt",
        "The guest went idle. The time includes its sleep, and waking costs latency.",
        STAY_IN_GUEST),
    row("MWAIT_INSTRUCTION MONITOR_INSTRUCTION UMWAIT TPAUSE mwait monitor",
        "The guest tried to rest its CPU.",
        STAY_IN_GUEST),
    row("PAUSE_INSTRUCTION pause",
        "The guest spun in a loop, and KVM looked for another vCPU to run.",
        "takt.tuning.disablePauseExits turns that off."),
    row("APIC_WRITE APIC_ACCESS avic_unaccelerated_access",
        "The guest used a register of its interrupt controller that the CPU does not emulate, mostly the timer's.",
        "QEMU's -cpu host,tsc-deadline=on sets a timer in one write."),
    row("EOI_INDUCED",
        "The guest ended an interrupt that KVM must follow: a level-triggered one, or the PIT's or RTC's.",
        "Let the guest's drivers use MSI."),
    row("avic_incomplete_ipi",
        "A vCPU interrupted another that was not running.",
        STAY_IN_GUEST),
    row("INTERRUPT_WINDOW TPR_BELOW_THRESHOLD vintr",
        "KVM had to wait until the guest could take an interrupt.",
        "takt.tuning.apicVirtualization lets the CPU deliver it."),
    row("NMI_WINDOW iret",
        "KVM had to wait until the guest could take an NMI.",
        "Boot the guest with nmi_watchdog=0."),
    row("EXCEPTION_NMI nmi",
        "An NMI came to the host or, on Intel, the guest raised an exception that KVM intercepts, such as a split lock.",
        "Keep takt.tuning.disableLockupDetectors and disableSplitLockDetection on, and do not run perf on this CPU."),
    row("smi",
        "The firmware took the CPU. That time passes before the exit is traced, and is not counted here.",
        "Turn off legacy USB, power capping and error polling in the firmware; 'takt qualify' measures the rest."),
    row("EPT_VIOLATION",
        "The guest touched memory that the host had not mapped for it yet.",
        "Locked huge pages leave only the first touch. If it goes on, set takt.tuning.keepHugePagesWhole."),
    row("EPT_MISCONFIG",
        "The guest touched a register of an emulated device.",
        "Keep virtual disks and networks off the real-time path; pass a card through with takt.guests.NAME.pci."),
    row("npf",
        "The guest touched a register of an emulated device, or memory that the host had not mapped for it yet.",
        "Keep virtual disks and networks off the real-time path; pass a card through with takt.guests.NAME.pci."),
    row("IO_INSTRUCTION io",
        "The guest used an I/O port, such as its serial console's. QEMU serves most, which is slow.",
        "Print less to the console, use virtio for IDE, and boot the guest with clocksource=tsc."),
    row("CPUID cpuid",
        "The guest asked what its CPU can do, as each program does when it starts.",
        "Start no programs on the real-time vCPU."),
    row("VMCALL TDCALL hypercall",
        "The guest called KVM, mostly to wake or yield to another vCPU.",
        "QEMU's -cpu host,kvm-hint-dedicated=on turns paravirtual spinlocks off."),
    row("RDPMC rdpmc",
        "The guest read a performance counter.",
        "QEMU's -cpu host,pmu=off hides the counters."),
    row("RDTSC RDTSCP rdtsc rdtscp RDRAND RDSEED ENCLS VMFUNC XSAVES XRSTORS",
        "The guest ran an instruction that its CPU model lacks, or that KVM must emulate.",
        "Give QEMU -cpu host."),
    row("INVLPG INVPCID invlpg invpcid",
        "The guest flushed its address translations, and KVM keeps a copy of its page tables.",
        "Leave kvm_intel.ept or kvm_amd.npt on."),
    row("CR_ACCESS read_cr* write_cr* cr0_sel_write write_efer_trap XSETBV xsetbv",
        "The guest used a control register.",
        "Usual while the guest boots. If it goes on, see that kvm_intel.ept or kvm_amd.npt is on."),
    row("DR_ACCESS MONITOR_TRAP_FLAG read_dr* write_dr* icebp",
        "The guest used a debug register, or is being single-stepped.",
        "Detach the debugger."),
    row("WBINVD INVD wbinvd invd",
        "The guest flushed the caches, which can stall every core.",
        "Find the guest's driver at the exit's rip."),
    row("BUS_LOCK buslock",
        "The guest locked the memory bus, which stalls every core.",
        "Align the atomic variable that the code at the exit's rip uses."),
    row("PML_FULL",
        "The log of pages that the guest has written was full.",
        "Do not migrate or snapshot the guest, and give it no emulated display."),
    row("*excp",
        "The guest raised an exception that KVM intercepts.",
        RARE),
    row("GDTR_IDTR LDTR_TR TASK_SWITCH task_switch read_idtr read_gdtr read_ldtr read_rt write_idtr write_gdtr write_ldtr write_rt pushf popf swint rsm ferr_freeze",
        "The guest used a legacy feature of the CPU that KVM emulates.",
        RARE),
    row("INIT_SIGNAL SIPI_SIGNAL init",
        "The CPU got a start-up signal.",
        RARE),
    row("VMCLEAR VMLAUNCH VMPTRLD VMPTRST VMREAD VMRESUME VMWRITE VMOFF VMON INVEPT INVVPID vmrun vmload vmsave stgi clgi skinit invlpga",
        "The guest runs a virtual machine of its own.",
        "kvm_intel.nested=0 or kvm_amd.nested=0 forbids that."),
    row("vmgexit*",
        "An encrypted guest asked the host for a service.",
        "No option removes it."),
    row("TRIPLE_FAULT shutdown NOTIFY",
        "The guest crashed, reset itself, or hung its CPU.",
        "Read its console."),
    row("INVALID_STATE MSR_LOAD_FAIL MCE_DURING_VMENTRY *FAILED_VMENTRY invalid_guest_state",
        "The CPU refused to enter the guest.",
        "Read the host's kernel log."),
];

pub fn advice(reason: &str) -> Option<&'static Advice> {
    let matches = |name: &str| match (name.strip_prefix('*'), name.strip_suffix('*')) {
        (Some(end), _) => reason.ends_with(end),
        (_, Some(start)) => reason.starts_with(start),
        _ => reason == name,
    };
    TABLE.iter().find(|it| it.names.split(' ').any(matches))
}

/// trace-cmd's KVM plugin has names of its own. With the kernel's for them, any two traces compare.
pub fn kernel_name(reason: &str) -> Cow<'_, str> {
    let Some(amd) = reason.strip_prefix("EXIT_") else {
        return match reason {
            "PENDING_INTERRUPT" => "INTERRUPT_WINDOW".into(),
            other => other.into(),
        };
    };
    match (amd, amd.split_once('_')) {
        ("INTR", _) => "interrupt".into(),
        ("IOIO", _) => "io".into(),
        ("VMMCALL", _) => "hypercall".into(),
        ("MWAIT_COND", _) => "mwait".into(),
        ("ERR", _) => "invalid_guest_state".into(),
        (_, Some(("EXCP", exception))) => format!("{exception} excp").into(),
        // The kernel spells the task register so.
        (_, Some(("TR", access))) => format!("{access}_rt").to_lowercase().into(),
        (_, Some((table, access @ ("READ" | "WRITE")))) => {
            format!("{access}_{table}").to_lowercase().into()
        }
        _ => amd.to_lowercase().into(),
    }
}

/// Whether the exit happened only so that the host could take an interrupt.
pub(crate) fn is_for_interrupt(reason: &str) -> bool {
    matches!(
        reason,
        "EXTERNAL_INTERRUPT" | "interrupt" | "EXCEPTION_NMI" | "nmi"
    )
}
