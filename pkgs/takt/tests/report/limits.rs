//! Files that are small enough to be read, and made to take all memory.

use std::process::Command;

use serde_json::{Value, json};
use takt_report::Report;
use takt_report::logs::Hints;

use crate::{RUN_V1, limit};

/// What `takt report` says with 1 GB of address space. It must not pass, and not abort.
fn complaint(content: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("input");
    std::fs::write(&file, content).unwrap();
    let output = Command::new("sh")
        .args([
            "-c",
            r#"ulimit -v 976562 && exec "$0" report "$1" --html "$1.html""#,
        ])
        .arg(env!("CARGO_BIN_EXE_takt"))
        .arg(file)
        .output()
        .unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(matches!(output.status.code(), Some(1 | 2)), "{said}");
    said
}

#[test]
fn json_of_many_small_values_is_refused() {
    for value in ["0,", r#"{"":0},"#] {
        let plan = format!("{{\"plan\": [{}0],", value.repeat((40 << 20) / value.len()));
        let said = complaint(&RUN_V1.replacen('{', &plan, 1));
        assert!(said.contains("more than 500000 JSON values"), "{said}");
    }
}

#[test]
fn a_run_is_large_only_by_its_output() {
    let mut run: Value = serde_json::from_str(RUN_V1).unwrap();
    run["guest"] = json!("\u{7f}".repeat(9 << 20));
    assert!(complaint(&run.to_string()).contains("besides its tools' output"));
}

#[test]
fn a_page_does_not_repeat_a_long_key_for_all_that_is_under_it() {
    let mut run: Value = serde_json::from_str(RUN_V1).unwrap();
    let leaves: Value = (0..20_000).map(|n| (n.to_string(), 0)).collect();
    run["plan"] = json!({"k".repeat(100_000): leaves});
    run["emulated"] = json!(true);
    assert!(complaint(&run.to_string()).contains("INCONCLUSIVE"));
}

#[test]
fn an_unclosed_object_is_not_read_on_through_the_others() {
    let text = "{\"file_version\":[\n".repeat(999) + &"0,\n".repeat(1000);
    assert!(complaint(&text).contains("not cyclictest's, at line 2)"));
}

#[test]
fn tables_have_a_largest_size() {
    let hints = Hints {
        other_logs: 49_999,
        ..Hints::default()
    };
    for text in ["a\n".repeat(101), "RTD|".repeat(101), "1 ".repeat(201)] {
        let error = Report::of_log(&text, &hints, &limit(50.0)).unwrap_err();
        assert!(error.to_string().contains("more than 100 lines"), "{error}");
    }

    let summary = |label| format!("# {label}:{}\n", " 00001".repeat(3000));
    let labels = [
        "Min Latencies",
        "Avg Latencies",
        "Max Latencies",
        "Histogram Overflows",
    ];
    let wide = labels.map(summary).concat() + "# Histogram Overflow at cycle number:\n";
    assert!(complaint(&wide).contains("line 1 is cut or damaged"));
}
