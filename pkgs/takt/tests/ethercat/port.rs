//! The port's tuning, and who holds it.

use std::cell::{Cell, RefCell};
use std::{fs, io};

use takt::audit::guest_status;
use takt::model::finding::Status;
use takt::model::plan::Plan;
use takt_agent::ethercat::port::{self, PortState};
use takt_agent::protocol::GuestStatus;
use takt_sys::Machine;
use takt_sys::port::{Driver, Settings, Words};

struct Card {
    settings: RefCell<Vec<(Settings, Words)>>,
    refuses: Option<Settings>,
    offers_pauses: Cell<bool>,
}

impl Driver for Card {
    fn read(&self, settings: Settings) -> io::Result<Option<Words>> {
        let all = self.settings.borrow();
        Ok(all.iter().find(|it| it.0 == settings).map(|it| it.1))
    }

    fn write(&self, settings: Settings, words: Words) -> io::Result<()> {
        if self.refuses == Some(settings) {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let mut all = self.settings.borrow_mut();
        all.iter_mut().find(|it| it.0 == settings).unwrap().1 = words;
        Ok(())
    }

    fn renegotiate(&self) -> io::Result<()> {
        self.offers_pauses
            .set(self.read(Settings::Pause)?.unwrap()[1] != 0);
        Ok(())
    }
}

fn words(start: &[u32]) -> Words {
    std::array::from_fn(|at| start.get(at).copied().unwrap_or(0))
}

/// As Linux' igb leaves an I210.
fn i210(refuses: Option<Settings>) -> Card {
    let settings = vec![
        (Settings::Channels, words(&[0, 0, 0, 1, 4, 0, 0, 1, 4])),
        (Settings::EnergySaving, words(&[0, 0x28, 0x28, 0, 0, 1, 1])),
        (Settings::Pause, words(&[0, 1, 1, 1])),
        (Settings::Coalesce, words(&[0, 3])),
    ];
    Card {
        settings: settings.into(),
        refuses,
        offers_pauses: true.into(),
    }
}

#[test]
fn tuning_changes_what_the_audit_names_and_nothing_else() {
    let card = i210(None);
    let all = [
        "several queues",
        "energy saving",
        "pause frames",
        "coalescing",
    ];
    assert_eq!(port::faults(&card), all);
    port::correct(&card);
    assert!(port::faults(&card).is_empty() && !card.offers_pauses.get());
    let expected = [
        &[0, 0, 0, 1, 4, 0, 0, 1, 1][..],
        &[0, 0x28, 0x28, 0, 0, 0, 1],
        &[],
        &[],
    ];
    assert!(
        card.settings
            .borrow()
            .iter()
            .map(|it| it.1)
            .eq(expected.map(words))
    );
}

#[test]
fn a_setting_that_is_refused_stays_a_fault_and_one_that_the_card_lacks_is_none() {
    let card = i210(Some(Settings::EnergySaving));
    card.settings.borrow_mut().remove(0);
    port::correct(&card);
    assert_eq!(port::faults(&card), ["energy saving"]);
}

#[test]
fn a_driver_that_always_says_that_it_negotiates_is_not_at_fault() {
    let card = i210(None);
    port::correct(&card);
    card.write(Settings::Pause, words(&[0, 1])).unwrap();
    assert!(port::faults(&card).is_empty());
}

#[test]
fn a_port_is_held_by_igh_or_by_a_socket_for_ethercat_but_not_by_a_capture() {
    let root = tempfile::tempdir().unwrap();
    let write = |path: &str, text: &str| {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    };
    let refusal = |protocol: &str, index: u32| {
        let row =
            format!("ffff888003a1c000 3      3    {protocol}   {index}     1 0      0      7");
        write(
            "proc/net/packet",
            &format!("sk RefCnt Type Proto Iface R Rmem User Inode\n{row}"),
        );
        let outcome = port::ensure_free(&Machine::at(root.path()).unwrap(), "fieldbus0");
        outcome.err().map(|it| it.to_string()).unwrap_or_default()
    };
    assert!(refusal("0003", 2).contains("has no port fieldbus0"));
    write("sys/class/net/fieldbus0/ifindex", "2\n");
    assert_eq!([refusal("0003", 2), refusal("88a4", 3)], ["", ""]);
    assert!(refusal("88a4", 2).starts_with("a program holds fieldbus0"));
    assert!(refusal("88a4", 0).starts_with("a program holds fieldbus0"));
    write("sys/module/ec_master/refcnt", "1");
    assert!(refusal("0003", 2).starts_with("IgH's master holds"));
}

#[test]
fn the_audit_passes_only_a_port_that_is_there_and_tuned() {
    let plan = Plan::from_json(include_str!("../fixtures/plan-v1.json")).unwrap();
    let mut guest = plan.guests["plc"].clone();
    guest.ethercat = Some(crate::runs::BUS);
    let free = |faults: &[&str]| PortState::Free {
        faults: faults.iter().map(|it| it.to_string()).collect(),
    };
    for (ethercat_port, expected) in [
        (None, Status::Fail),
        (Some(free(&["coalescing"])), Status::Fail),
        (Some(free(&[])), Status::Pass),
        (Some(PortState::Held), Status::NotApplicable),
    ] {
        let status = GuestStatus {
            ethercat_port,
            ..GuestStatus::default()
        };
        let finding = guest_status::observe("plc", &guest, &status).pop().unwrap();
        assert_eq!(
            (&*finding.id, finding.status),
            ("guest.plc.bus-port", expected)
        );
    }
}
