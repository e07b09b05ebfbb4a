//! The exit reasons by number, as trace-cmd prints them with `-R` or without its KVM plugin.
//!
//! The numbers are the processors', and the names those that Linux prints for them.

use std::borrow::Cow;

use takt_sys::tracefs::event::Event;

/// A number, and the names from there on.
type Numbering = &'static [(u32, &'static [&'static str])];

/// Intel has flags above the number.
const INTEL_NUMBER_MASK: u32 = 0xffff;
const INTEL_FAILED_ENTRY: u32 = 1 << 31;

#[rustfmt::skip]
const INTEL: Numbering = &[
    (0, &["EXCEPTION_NMI", "EXTERNAL_INTERRUPT", "TRIPLE_FAULT", "INIT_SIGNAL", "SIPI_SIGNAL"]),
    (7, &["INTERRUPT_WINDOW", "NMI_WINDOW", "TASK_SWITCH", "CPUID"]),
    (12, &["HLT", "INVD", "INVLPG", "RDPMC", "RDTSC"]),
    (18, &["VMCALL", "VMCLEAR", "VMLAUNCH", "VMPTRLD", "VMPTRST", "VMREAD", "VMRESUME", "VMWRITE",
        "VMOFF", "VMON", "CR_ACCESS", "DR_ACCESS", "IO_INSTRUCTION", "MSR_READ", "MSR_WRITE",
        "INVALID_STATE", "MSR_LOAD_FAIL"]),
    (36, &["MWAIT_INSTRUCTION", "MONITOR_TRAP_FLAG"]),
    (39, &["MONITOR_INSTRUCTION", "PAUSE_INSTRUCTION", "MCE_DURING_VMENTRY"]),
    (43, &["TPR_BELOW_THRESHOLD", "APIC_ACCESS", "EOI_INDUCED", "GDTR_IDTR", "LDTR_TR",
        "EPT_VIOLATION", "EPT_MISCONFIG", "INVEPT", "RDTSCP", "PREEMPTION_TIMER", "INVVPID",
        "WBINVD", "XSETBV", "APIC_WRITE", "RDRAND", "INVPCID", "VMFUNC", "ENCLS", "RDSEED",
        "PML_FULL", "XSAVES", "XRSTORS"]),
    (67, &["UMWAIT", "TPAUSE"]),
    (74, &["BUS_LOCK", "NOTIFY"]),
    (77, &["TDCALL"]),
    (84, &["MSR_READ_IMM", "MSR_WRITE_IMM"]),
];

#[rustfmt::skip]
const AMD: Numbering = &[
    (0x0, &["read_cr0"]),
    (0x2, &["read_cr2", "read_cr3", "read_cr4"]),
    (0x8, &["read_cr8"]),
    (0x10, &["write_cr0"]),
    (0x12, &["write_cr2", "write_cr3", "write_cr4"]),
    (0x18, &["write_cr8"]),
    (0x20, &["read_dr0", "read_dr1", "read_dr2", "read_dr3", "read_dr4", "read_dr5", "read_dr6",
        "read_dr7"]),
    (0x30, &["write_dr0", "write_dr1", "write_dr2", "write_dr3", "write_dr4", "write_dr5",
        "write_dr6", "write_dr7"]),
    (0x40, &["DE excp", "DB excp"]),
    (0x43, &["BP excp", "OF excp", "BR excp", "UD excp", "NM excp", "DF excp"]),
    (0x4a, &["TS excp", "NP excp", "SS excp", "GP excp", "PF excp"]),
    (0x50, &["MF excp", "AC excp", "MC excp", "XF excp"]),
    (0x60, &["interrupt", "nmi", "smi", "init", "vintr", "cr0_sel_write", "read_idtr", "read_gdtr",
        "read_ldtr", "read_rt", "write_idtr", "write_gdtr", "write_ldtr", "write_rt", "rdtsc",
        "rdpmc", "pushf", "popf", "cpuid", "rsm", "iret", "swint", "invd", "pause", "hlt", "invlpg",
        "invlpga", "io", "msr", "task_switch", "ferr_freeze", "shutdown", "vmrun", "hypercall",
        "vmload", "vmsave", "stgi", "clgi", "skinit", "rdtscp", "icebp", "wbinvd", "monitor",
        "mwait"]),
    (0x8d, &["xsetbv"]),
    (0x8f, &["write_efer_trap", "write_cr0_trap"]),
    (0x94, &["write_cr4_trap"]),
    (0x98, &["write_cr8_trap"]),
    (0xa2, &["invpcid"]),
    (0xa5, &["buslock", "idle-halt"]),
    (0x400, &["npf", "avic_incomplete_ipi", "avic_unaccelerated_access", "vmgexit"]),
    (0xffffffff, &["invalid_guest_state"]),
];

/// Of a `kvm_exit` with raw fields. A number without a name stays, as the kernel would print it.
pub(super) fn name(event: &Event) -> Option<Cow<'static, str>> {
    let field = |key: &str| {
        let text = event.between(key, " ")?;
        let hexadecimal = || u64::from_str_radix(text.strip_prefix("0x")?, 16).ok();
        Some(text.parse().ok().or_else(hexadecimal)? as u32)
    };
    let code = field("exit_reason=")?;
    let (numbering, number, has_failed) = match field(" isa=")? {
        1 => (
            INTEL,
            code & INTEL_NUMBER_MASK,
            code & INTEL_FAILED_ENTRY != 0,
        ),
        2 => (AMD, code, false),
        _ => return None,
    };
    let mut rows = numbering.iter();
    let name = rows.find_map(|(first, names)| names.get(number.checked_sub(*first)? as usize));
    let name = name.map_or_else(|| format!("{number:#x}").into(), |&name| Cow::from(name));
    Some(if has_failed {
        name + " FAILED_VMENTRY"
    } else {
        name
    })
}
