//! The journal, the records and the core dumps, and their limits.

use std::fs;
use std::os::unix::net::UnixStream;

use assert_cmd::Command;
use takt::channel::health::journal;
use takt::guest::console::log::{JOURNAL, last_lines};
use takt::model::health::IncidentKind;
use takt::model::versioned;
use takt::supervise::incident::{self, Incident, KEPT_RECORDS};
use takt::supervise::{core_dumps, logs_of};
use takt_agent::protocol::Reply;
use takt_agent::server::Agent;
use takt_sys::wire::Wire;
use takt_sys::{Machine, files};

use crate::empty_machine;

const INCIDENT: &str = include_str!("../fixtures/incident-v1.json");

fn takt(machine: &Machine, words: &str, status: i32) -> String {
    let mut takt = Command::new(env!("CARGO_BIN_EXE_takt"));
    takt.args(words.split(' '))
        .arg("--root")
        .arg(machine.path("/"));
    let output = takt.assert().code(status).get_output().clone();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn the_journal_arrives_whole_or_says_what_it_lost() {
    let (memory, mut taken_words) = (crate::fresh_memory(), 0);
    let line = "ümlaut and an odd length\n".repeat(3001);
    for _ in 0..9 {
        journal::append(&memory, line.as_bytes());
        assert!(journal::take(&memory, &mut taken_words) == line.as_bytes());
    }
    journal::append(&memory, (line.repeat(9) + "the end").as_bytes());
    let text = journal::take(&memory, &mut taken_words);
    assert!(text.starts_with(b"\ntakt: the guest's journal came") && text.ends_with(b"\nthe end"));
}

#[test]
fn a_guests_text_cannot_steer_the_terminal_and_only_its_end_is_recorded() {
    let (_root, machine) = empty_machine();
    let file = logs_of(&machine, "plc").join(JOURNAL);
    files::write_atomically(&file.with_extension("log.1"), &"old\n".repeat(99_999)).unwrap();
    files::write_atomically(&file, "\x1b]0;title\x07new\n").unwrap();
    assert!(takt(&machine, "logs plc", 0).ends_with("old\nnew\n"));
    assert_eq!(last_lines(&file, 2).unwrap(), ["old", "new"]);
    assert!(takt(&machine, "logs ../plc", 2).contains(r#"only of ["plc"]"#));
}

#[test]
fn a_stored_incident_opens_whole_beside_a_damaged_one() {
    let (_root, machine) = empty_machine();
    for (id, text) in [("plc-miss-1", INCIDENT), ("plc-hang-2", &INCIDENT[..50])] {
        let file = machine.path(format!("/var/lib/takt/incidents/{id}.json"));
        files::write_atomically(&file, text).unwrap();
    }
    let listing = takt(&machine, "incidents", 1);
    assert!(listing.contains("missed its deadline") && listing.contains("plc-hang-2.json"));
    assert_eq!(takt(&machine, "incidents plc-miss-1 --json", 0), INCIDENT);
    assert!(takt(&machine, "incidents plc-miss-1", 0).contains("Culprit: thread planted"));
    assert!(takt(&machine, "incidents plc-miss-9", 2).contains("lists them"));
}

#[test]
fn a_run_of_misses_pushes_out_only_misses() {
    let (_root, machine) = empty_machine();
    let mut record: Incident = versioned::from_json(INCIDENT).unwrap();
    record.guest = "plc-1".into();
    for kind in [IncidentKind::Crash]
        .into_iter()
        .chain([IncidentKind::Miss; 30])
    {
        record.kind = kind;
        record.store(&machine).unwrap();
    }
    let ids = incident::ids(&machine).unwrap();
    assert_eq!(ids.len(), 1 + KEPT_RECORDS);
    assert_eq!(
        [&ids[0], &ids[1], &ids[20]],
        ["plc-1-crash-1", "plc-1-miss-12", "plc-1-miss-31"]
    );
}

#[test]
fn core_dumps_reach_the_host_within_their_limit() {
    let ((_root, host), (_guest_root, guest)) = (empty_machine(), empty_machine());
    let fetch = |content: &[u8]| {
        let dump = guest.path("/var/lib/systemd/coredump/core.a b.zst");
        files::write_atomically(&dump, content).unwrap();
        let (ours, theirs) = UnixStream::pair().unwrap();
        let agent = Agent::new(guest.clone());
        std::thread::spawn(move || agent.serve(theirs));
        let wire = Wire::new(ours).unwrap();
        wire.send(&takt_agent::protocol::Request::CoreDump {})
            .unwrap();
        core_dumps::receive(&host, "plc", wire, 1)
    };
    for byte in 1..=3 {
        let content = vec![byte; 400 << 10];
        assert!(fs::read(fetch(&content).unwrap()).unwrap() == content);
    }
    let refusal = fetch(&vec![0; (1 << 20) + 1]).unwrap_err().to_string();
    assert!(refusal.contains("coreDumpsMiB"), "{refusal}");
    let names = host.list("/var/lib/takt/logs/plc").unwrap();
    assert_eq!(names, ["2-core.ab.zst", "3-core.ab.zst"]);
}

#[test]
fn a_guest_chooses_neither_the_place_nor_the_size_of_a_dump() {
    let (_root, host) = empty_machine();
    let receive = |hex: &str| {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let guest = Wire::new(theirs).unwrap();
        let name = "/../../journal.log".into();
        guest
            .send(&Reply::CoreDump {
                name,
                size_bytes: 2,
            })
            .unwrap();
        guest.send(&Reply::Data { hex: hex.into() }).unwrap();
        drop(guest);
        core_dumps::receive(&host, "plc", Wire::new(ours).unwrap(), 1)
    };
    assert!(receive("010203").is_err() && receive("01").is_err());
    assert_eq!(
        receive("0102").unwrap(),
        logs_of(&host, "plc").join("1-....journal.log")
    );
    assert_eq!(host.list("/var/lib/takt/logs/plc").unwrap().len(), 1);
}
