//! `takt exits` on files.

use assert_cmd::Command;
use serde_json::{Value, json};
use takt::trace::exits::{Exits, reasons};

use crate::Trace;

pub(crate) fn sample() -> String {
    let trace = Trace::on(4).exit(0, "MSR_WRITE").entry(2).exit(100, "HLT");
    let trace = trace
        .then_on(5)
        .event(101, ("CPU 1/KVM", 701), "kvm_entry: vcpu 1, rip 0x1");
    let trace = trace
        .then_on(4)
        .entry(150)
        .exit(200, "MSR_WRITE")
        .entry(206);
    trace.exit(1000, "MSR_WRITE").text
}

fn count(text: impl AsRef<[u8]>) -> Exits {
    Exits::of_text("trace", text.as_ref()).unwrap()
}

fn takt(arguments: &[&str], stdin: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_takt"));
    let output = command
        .arg("exits")
        .args(arguments)
        .write_stdin(stdin)
        .output()
        .unwrap();
    let text = [output.stdout, output.stderr].concat();
    (
        output.status.code().unwrap(),
        String::from_utf8(text).unwrap(),
    )
}

#[test]
fn counts_and_times_each_reason_and_task() {
    let (status, text) = takt(&["-", "--json"], &sample());
    let exits: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(
        (status, &exits["format"], &exits["total"]),
        (0, &json!("takt-exits"), &json!(4))
    );
    assert_eq!(exits["reasons"], json!({"MSR_WRITE": 3, "HLT": 1}));
    let figures = |row: usize| {
        ["per_second", "timed", "total_us", "mean_us", "max_us"]
            .map(|it| exits["details"][row][it].as_f64().unwrap())
    };
    assert_eq!(figures(0), [3000.0, 2.0, 8.0, 4.0, 6.0]);
    assert_eq!(figures(1), [1000.0, 1.0, 50.0, 50.0, 50.0]);
    assert_eq!(
        exits["tasks"][0],
        json!({"name": "CPU 0/KVM", "pid": 700, "events": 7, "exits": 4})
    );
    let (_, text) = takt(&["-"], &sample());
    assert!(
        text.contains("HLT: The guest went idle.") && text.contains("idle=poll"),
        "{text}"
    );
}

#[test]
fn reads_each_tools_layout() {
    let layouts = [
        (
            " qemu-system-x86-28556 [019]  2457.733607: kvm_exit:             reason HLT rip 0x1 info 0 0",
            "HLT",
            Some("qemu-system-x86"),
        ),
        (
            "takt-exits:        CPU 0/KVM-700   [001] d..2. 57.000000123: kvm_exit: vcpu 0 reason PF excp rip 0x1",
            "PF excp",
            Some("CPU 0/KVM"),
        ),
        (
            "       CPU 0/KVM-700     (    690) [001] d..2. 57.000001: kvm_exit: vcpu 0 reason idle-halt rip 0x1",
            "idle-halt",
            Some("CPU 0/KVM"),
        ),
        (
            "       CPU 0/KVM   700 [001]    57.000001: kvm:kvm_exit: vcpu 0 reason INVALID_STATE FAILED_VMENTRY rip 0x1",
            "INVALID_STATE FAILED_VMENTRY",
            Some("CPU 0/KVM"),
        ),
        (
            "       CPU 0/KVM-700   [001] 88123456789: kvm_exit: reason EXIT_IOIO rip 0x1 info 0 0",
            "io",
            Some("CPU 0/KVM"),
        ),
        (
            "a-1 [0] 1.0: b:-700   [001] 57.000001: kvm_exit: reason 0x4d rip 0x1",
            "0x4d",
            Some("a-1 [0] 1.0: b:"),
        ),
        (
            "CPU0/KVM-700       1d..2. 57.000001: kvm_exit: reason PENDING_INTERRUPT rip 0x1",
            "INTERRUPT_WINDOW",
            None,
        ),
        (
            " 220.696239: kvm_exit: vcpu 0 reason vintr rip 0x4004ae",
            "vintr",
            None,
        ),
    ];
    for (line, reason, task) in layouts {
        let exits = count(line);
        assert_eq!(exits.reasons, [(reason.into(), 1)].into(), "{line}");
        assert_eq!(exits.tasks.first().map(|it| &*it.name), task, "{line}");
    }
}

#[test]
fn a_saved_or_pasted_trace_reads_like_the_clean_one() {
    let clean = sample();
    let utf16 = format!("\u{feff}{clean}");
    let utf16: Vec<u8> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let quoted: String = clean
        .lines()
        .map(|it| format!("> \x1b[1m{it}\x1b[0m\r\n"))
        .collect();
    let long_line = format!(
        "{} 1.000000: kvm_exit: reason HLT rip 0\n{clean}",
        "x".repeat(131_060)
    );
    let captured = format!("$ trace-cmd report | grep kvm\n{clean}$ exit\n");
    for text in [
        utf16,
        quoted.into(),
        long_line.into(),
        captured.into(),
        clean.replace(' ', "\u{a0}").into(),
        clean.replace('\n', "\r").into(),
    ] {
        assert_eq!(count(text), count(&clean));
    }
    assert_eq!(count(clean.repeat(1000)).total, 4000);
}

#[test]
fn a_mention_of_an_exit_is_none() {
    let marker = "tracing_mark_write: x-1 [001] 1.000000: kvm_exit: reason HLT rip 0";
    let exits = count(
        Trace::on(1)
            .own(1, marker)
            .own(2, "kvm_nested_vmexit: vcpu 0 reason HLT rip 0")
            .text,
    );
    assert_eq!((exits.total, exits.events), (0, 2));
    assert!(exits.notes[0].contains("-e kvm:kvm_exit"), "{exits:?}");
}

#[test]
fn tells_of_gaps_and_times_no_exit_across_one() {
    for gap in ["CPU:4 [LOST 12 EVENTS]\n", "CPU:4 [12 EVENTS DROPPED]\n"] {
        let exits = count(Trace::on(4).exit(0, "HLT").text + gap + &Trace::on(4).entry(900).text);
        assert_eq!((exits.lost_events, exits.details[0].max_us), (12, None));
        assert!(
            exits
                .notes
                .iter()
                .any(|it| it.contains("12 events were lost"))
        );
    }
    let text = sample();
    let cut = count(&text[..text.rfind("_WRITE").unwrap()]);
    assert_eq!(
        cut.reasons,
        [("MSR_WRITE".into(), 2), ("HLT".into(), 1)].into()
    );
    assert!(cut.notes[0].ends_with("not counted: 1."), "{cut:?}");
}

#[test]
fn keeps_its_totals_beyond_its_limit_of_reasons() {
    let trace = (0..1500).fold(Trace::on(4), |it, n| it.exit(n, &format!("0x{n:x}")));
    let exits = count(trace.text);
    assert_eq!(
        (exits.total, exits.reasons.len(), exits.reasons["(others)"]),
        (1500, 1001, 500)
    );
}

#[test]
fn compares_rates_and_not_counts() {
    let after = Trace::on(4)
        .exit(0, "MSR_WRITE")
        .exit(1, "MSR_WRITE")
        .exit(2, "MSR_WRITE");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, after.exit(2000, "CPUID").text).unwrap();
    let (status, text) = takt(&["-", file.path().to_str().unwrap()], &sample());
    let rows: Vec<_> = text
        .lines()
        .map(|it| it.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    for row in [
        "MSR_WRITE 3 3 3000.0 1500.0 -50% 4.0 -",
        "HLT 1 0 1000.0 0.0 -100% 50.0 -",
        "CPUID 0 1 0.0 500.0 new - -",
        "all 4 4 4000.0 2000.0 -50% - -",
        "CPU 0/KVM 7 4 7000.0 2000.0 -71%",
    ] {
        assert!(status == 0 && rows.contains(&row.into()), "{row} in {text}");
    }
}

#[test]
fn refuses_what_is_no_trace() {
    let cases: [(&[&str], &str); 4] = [
        (&["-"], "holds no trace event"),
        (&["/no/such/trace"], "cannot read /no/such/trace"),
        (&["-", "-"], "only one"),
        (&["-", "--force"], "cannot be used with"),
    ];
    for (arguments, complaint) in cases {
        let (status, text) = takt(arguments, "RTD| 1.0| 2.0| 3.0\n");
        assert!(status == 2 && text.contains(complaint), "{text}");
    }
    assert!(Exits::of_text("endless", std::io::repeat(b'x')).is_err());
}

#[test]
fn trace_cmds_names_become_the_kernels() {
    let names = [
        ("EXIT_INTR", "interrupt"),
        ("EXIT_NPF", "npf"),
        ("EXIT_EXCP_PF", "PF excp"),
        ("EXIT_READ_CR3", "read_cr3"),
        ("EXIT_GDTR_WRITE", "write_gdtr"),
        ("EXIT_TR_READ", "read_rt"),
        ("EXIT_CR0_SEL_WRITE", "cr0_sel_write"),
    ];
    for (theirs, kernels) in names {
        assert_eq!(reasons::kernel_name(theirs), kernels);
        assert!(reasons::advice(kernels).is_some(), "{kernels}");
    }
    assert!(reasons::advice("0x4d").is_none());
}

#[test]
fn a_numbered_reason_gets_the_kernels_name() {
    for (number, isa, name) in [
        ("32", 1, "MSR_WRITE"),
        ("0xc", 1, "HLT"),
        ("52", 1, "PREEMPTION_TIMER"),
        ("2147483681", 1, "INVALID_STATE FAILED_VMENTRY"),
        ("11", 1, "0xb"),
        ("124", 2, "msr"),
        ("78", 2, "PF excp"),
        ("1024", 2, "npf"),
    ] {
        for mark in ["", "[FAILED TO PARSE] "] {
            let line = format!(
                "qemu-4410 [002] 812.250000: kvm_exit: {mark}exit_reason={number} \
                 guest_rip=0xffffffff81004a20 isa={isa} info1=0 info2=0\n"
            );
            let exits = Exits::of_text("trace", line.as_bytes()).unwrap();
            assert_eq!(exits.reasons, [(name.to_owned(), 1)].into());
        }
    }
}
