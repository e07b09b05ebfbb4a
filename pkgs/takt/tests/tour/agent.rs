//! Each message of the agent interrupts the guest, and counts against the host.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::process::Command;

use serde_json::{Value, json};
use takt_agent::server::Agent;
use takt_sys::Machine;

/// The agent takes its tools from the PATH, which only a new process can be given.
fn with_stand_in(tool: &str, script: &str, check: impl Fn(Vec<String>)) {
    if std::env::var_os("HAS_STAND_IN").is_some() {
        return check(messages_of(tool));
    }
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join(tool);
    fs::write(&program, format!("#!/bin/sh\n{script}")).unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    let path = std::env::var("PATH").unwrap();
    let mut again = Command::new(std::env::current_exe().unwrap());
    again
        .arg(std::thread::current().name().unwrap())
        .env("HAS_STAND_IN", "")
        .env("PATH", format!("{}:{path}", folder.path().display()));
    let output = String::from_utf8(again.output().unwrap().stdout).unwrap();
    assert!(output.contains("ok. 1 passed"), "{output}");
}

fn messages_of(tool: &str) -> Vec<String> {
    let output = json!({"histogram_us": 7000, "report_every_s": 10});
    let method =
        json!({"tool": tool, "duration_s": 5, "period_us": 100, "priority": 99, "output": output});
    let (mut host, guest) = UnixStream::pair().unwrap();
    let request = json!({"request": "bench", "vcpus": 1, "method": method});
    writeln!(host, "{request}").unwrap();
    Agent::new(Machine::live()).serve(guest);

    let lines = BufReader::new(host).lines().map(Result::unwrap);
    let replies = lines.map(|it| serde_json::from_str::<Value>(&it).unwrap());
    let texts = replies.filter_map(|it| Some(it["text"].as_str()?.to_owned()));
    texts.collect()
}

#[test]
fn latencys_rows_come_in_few_messages_and_none_is_lost() {
    let script = r#"for row in 1 2 3 4 5 6 7 8; do echo "RTD| $row $5"; sleep 0.1; done"#;
    with_stand_in("latency", script, |texts| {
        let rows: String = (1..=8).map(|row| format!("RTD| {row} 7000\n")).collect();
        assert_eq!(texts.concat(), rows);
        assert!(texts.len() <= 4, "{texts:?}");
    });
}

#[test]
fn cyclictests_small_writes_are_gathered_and_none_is_lost() {
    let script = "for row in $(seq 40); do echo $row >&2; sleep 0.002; done";
    with_stand_in("cyclictest", script, |texts| {
        let rows: String = (1..=40).map(|row| format!("{row}\n")).collect();
        assert_eq!(texts.concat(), rows);
        assert!(texts.len() <= 20, "{texts:?}");
    });
}

/// As cyclictest is while it starts its thread, or while it prints the report before.
const BUSY_MAIN_THREAD: &str = r#"
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static void report(int number) {}
static void *measure(void *nothing) {
  puts(sleep(60) ? "interrupted" : "never asked");
  exit(0);
}
int main(void) {
  pthread_t thread;
  sigset_t set;
  signal(SIGUSR1, report);
  pthread_create(&thread, 0, measure, 0);
  sigfillset(&set);
  pthread_sigmask(SIG_BLOCK, &set, 0);
  while (sigpending(&set), !sigismember(&set, SIGUSR1)) usleep(10000);
  usleep(200000);
  puts("asked");
}"#;

#[test]
fn asking_cyclictest_for_a_report_never_interrupts_its_measuring_thread() {
    let script =
        format!("cc -pthread -xc -o $0.bin - <<'END' && exec $0.bin{BUSY_MAIN_THREAD}\nEND");
    with_stand_in("cyclictest", &script, |texts| {
        assert_eq!(texts, ["asked\n"])
    });
}
