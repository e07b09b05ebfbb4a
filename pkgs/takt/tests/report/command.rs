//! Exit codes, encodings, JSON and errors of the command.

use std::fs::File;
use std::io::{BufReader, Read};
use std::process::{Output, Stdio};

use serde_json::{Value, json};

use crate::{FAILING, RUN_V1, log};

const TAKT: &str = env!("CARGO_BIN_EXE_takt");

fn report(input: impl Into<Vec<u8>>, flags: &[&str]) -> Output {
    let mut command = assert_cmd::Command::new(TAKT);
    command
        .args(["report", "-"])
        .args(flags)
        .write_stdin(input)
        .output()
        .unwrap()
}

#[test]
fn json_has_the_fixed_keys() {
    let output = report(RUN_V1, &["--json"]);
    assert_eq!(output.status.code(), Some(0));
    let printed: Value = serde_json::from_slice(&output.stdout).unwrap();
    let expected = json!({
        "format": "takt-report", "version": 1, "verdict": "pass", "reasons": [],
        "min_us": 2.0, "avg_us": 3.5, "max_us": 34.0, "samples": 11_999_991, "overruns": 0,
        "mode_switches": null, "duration_s": 600.0, "max_latency_us": 40.0, "emulated": false,
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(printed.get(key), Some(value), "{key}");
    }
    let vcpu = json!({
        "vcpu": 1, "host_cpu": 5, "max_us": 34.0,
        "involuntary_switches": 2, "migrations": 0, "run_queue_wait_ns": null, "interrupts": null,
    });
    assert_eq!(printed["vcpus"][1], vcpu);
}

#[test]
fn text_shows_the_setting_and_the_histogram() {
    let output = report(RUN_V1, &["--max-latency-us", "20"]);
    assert_eq!(output.status.code(), Some(1));
    let text = String::from_utf8(output.stdout).unwrap();
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "Verdict: FAIL",
        "Guest plc",
        "every 100 µs at priority 99 for 10m",
        "cpu, memory",
        "╌ limit 20 µs ╌",
        "10 – 15 1 930 █",
        "1 5 34 2 0 not stated",
    ] {
        assert!(words.contains(part), "{part}:\n{text}");
    }
}

#[test]
fn ten_minutes_are_required_by_default() {
    let five_seconds = log("latency-icount-hsg.out");
    assert_eq!(report(&*five_seconds, &[]).status.code(), Some(1));
    assert_eq!(
        report(&*five_seconds, &["--min-duration", "5s"])
            .status
            .code(),
        Some(0)
    );
}

#[test]
fn windows_encodings_change_nothing() {
    for text in [RUN_V1.to_owned(), log("latmus.txt")] {
        let expected = report(&*text, &[]).stdout;
        assert!(expected.starts_with(b"Verdict"));
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect();
        for bytes in [
            marked.as_bytes().to_vec(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
            text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ] {
            assert_eq!(report(bytes, &[]).stdout, expected);
        }
    }
}

#[test]
fn a_page_pasted_into_a_windows_editor_reads_the_same() {
    let text = log("latmus.txt");
    let no_break = |byte| if byte == b' ' { 0xa0 } else { byte };
    let windows_1252: Vec<u8> = text.bytes().map(no_break).collect();
    assert_eq!(report(windows_1252, &[]).stdout, report(text, &[]).stdout);
}

#[test]
fn a_digit_that_a_serial_line_has_garbled_is_no_padding() {
    let line = |max: &[u8]| {
        [
            b"T: 0 (  901) P:99 I:1000 C: 600000 Min:      2 Act:    3 Avg:    3 Max:     ",
            max,
            b"\n",
        ]
        .concat()
    };
    let passes = |max| report(line(max), &[]).status.success();
    assert!(passes(b" 17") && !passes(b"\xff17"));
}

#[test]
fn what_cannot_be_read_exits_2_with_the_cause() {
    let cases: [(String, &[&str], &str); 7] = [
        (String::new(), &[], "no latency figures"),
        (RUN_V1[..900].into(), &[], "not a whole JSON object"),
        (
            RUN_V1.replace("\"version\": 1", "\"version\": 99"),
            &[],
            "a newer one",
        ),
        (log("latmus.txt").repeat(1001), &[], "more than 1000 runs"),
        (" ".repeat((64 << 20) + 1), &[], "larger than 64 MiB"),
        (
            RUN_V1.into(),
            &["--max-latency-us", "nan"],
            "positive number",
        ),
        (RUN_V1.into(), &["--min-duration", "10"], "unit needed"),
    ];
    for (input, flags, cause) in cases {
        let output = report(input, flags);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && stderr.contains(cause),
            "{cause}: {stderr}"
        );
    }
}

#[test]
fn a_run_appended_to_utf16_in_another_encoding_is_not_overlooked() {
    let utf16 =
        |text: &str| -> Vec<u8> { text.encode_utf16().flat_map(u16::to_le_bytes).collect() };
    let good = utf16(&format!("\u{feff}{}", log("latency-icount-hsg.out")));
    for name in FAILING {
        // A note of an odd length shifts all that follows it.
        let shifted = [&b"ok\n"[..], &utf16(&log(name))].concat();
        for appended in [log(name).into_bytes(), shifted] {
            let output = report([&good[..], &appended].concat(), &["--min-duration", "0s"]);
            let stderr = String::from_utf8_lossy(&output.stderr);
            assert!(stderr.contains("mixes UTF-16"), "{name}: {stderr}");
        }
    }
}

#[test]
fn a_compressed_file_is_called_so() {
    let packed = flate2::read::GzEncoder::new(RUN_V1.as_bytes(), flate2::Compression::fast());
    let packed: Vec<u8> = BufReader::new(packed).bytes().map(Result::unwrap).collect();
    for command in ["report", "exits"] {
        let mut takt = assert_cmd::Command::new(TAKT);
        let output = takt.args([command, "-"]).write_stdin(&*packed).output();
        let stderr = String::from_utf8(output.unwrap().stderr).unwrap();
        assert!(
            stderr.contains("compressed; unpack it first, with 'gzip"),
            "{stderr}"
        );
    }
}

#[test]
fn a_full_standard_error_keeps_the_exit_status() {
    let full = File::options().write(true).open("/dev/full").unwrap();
    let mut command = std::process::Command::new(TAKT);
    let status = command.args(["report", "/dev/null"]).stderr(full).status();
    assert_eq!(status.unwrap().code(), Some(2));
}

#[test]
fn a_closed_pipe_keeps_the_verdict() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let run = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/run-v1.json");
    let mut command = std::process::Command::new(TAKT);
    let output = command
        .args(["report", run])
        .stdout(writer)
        .stderr(Stdio::piped())
        .output()
        .unwrap();
    assert_eq!((output.status.code(), output.stderr.len()), (Some(0), 0));
}
