//! One fault at a time, each with the end that it must have.

use takt_model::trial::Outcome::{Kept, Rejected};
use takt_sys::boot_entry::Entry;
use takt_sys::files::Compare;
use takt_sys::history::History;
use takt_sys::nixos;
use takt_sys::way_back::WayBack;

use super::faults::{DAMAGES, Damage, Disk, Fault, lasting_faults};
use super::pc::{Pc, name_of, store_path};

fn way_back(pc: &Pc) -> Result<String, String> {
    let entry = WayBack::of(&pc.machine, &pc.settings).check(Compare::Sizes);
    entry
        .map(|it| name_of(&it.system))
        .map_err(|it| format!("{it:#}"))
}

/// With "good" kept, and "good-2" after it.
fn updated_once(tries: u32) -> Pc {
    let pc = Pc::commissioned(tries);
    pc.rebuild("good-2");
    pc.power_on();
    pc
}

fn assert_went_back(pc: &Pc, system: &str) {
    assert_eq!((&*pc.booted(), pc.gate_state().0), (system, Kept));
    assert!(!pc.looks_updated());
}

#[test]
fn a_rollback_shows_whichever_writes_fail_and_its_verdict_is_final() {
    let lasting = lasting_faults().into_iter().map(|it| vec![it]);
    let both_disks = vec![Fault::Full(Disk::Root), Fault::ReadOnly(Disk::Data)];
    for faults in lasting
        .chain((0..25).map(|it| vec![Fault::Once(it)]))
        .chain([both_disks])
    {
        for tries in [1, 3] {
            eprintln!("{faults:?}, {tries} tries");
            let pc = updated_once(tries);
            pc.rebuild("bad");
            pc.suffer(&faults);
            pc.power_on();
            assert_went_back(&pc, "good-2");
            assert_eq!(pc.judged.get(), 3);

            pc.suffer(&[]);
            pc.power_on();
            assert_went_back(&pc, "good-2");
            assert_eq!(pc.systems(), ["good-2"; 5]);
        }
    }
}

#[test]
fn a_rollback_ends_on_the_last_kept_system_whichever_file_is_damaged() {
    for is_before in [true, false] {
        for (index, damage) in (0..20).flat_map(|index| DAMAGES.map(|it| (index, it))) {
            let pc = updated_once(1);
            pc.rebuild("bad");
            if !is_before {
                pc.power_on();
            }
            let Some(file) = pc.stored_files().into_iter().nth(index) else {
                continue;
            };
            eprintln!("{file:?}: {damage:?}");
            pc.damage(&file, damage);
            if is_before {
                pc.power_on();
            }
            assert_went_back(&pc, "good-2");
            if is_before {
                pc.power_on();
                assert_went_back(&pc, "good-2");
            }
        }
    }
}

#[test]
fn a_good_system_is_kept_on_a_full_disk_and_is_the_way_back() {
    let full = [Disk::Root, Disk::Data, Disk::Boot].map(Fault::Full);
    for fault in full.into_iter().chain([Fault::NoRoomForKernels]) {
        eprintln!("{fault:?}");
        let pc = Pc::commissioned(1);
        pc.rebuild("good-2");
        pc.suffer(&[fault]);
        pc.power_on();
        assert!(pc.booted() == "good-2" && pc.looks_updated());
        // With a full root disk, the copy on the boot partition says which is newest.
        assert_eq!(way_back(&pc).unwrap(), "good-2");

        pc.suffer(&[Fault::NoRoomForKernels]);
        pc.rebuild("bad");
        pc.power_on();
        assert_went_back(&pc, "good-2");
    }
}

#[test]
fn a_rebuild_mends_the_way_back_that_an_older_takt_left_a_generation_behind() {
    let pc = Pc::commissioned(1);
    pc.rebuild("good-2");
    pc.suffer(&[Fault::NoRoomForKernels]);
    pc.power_on();
    pc.suffer(&[]);
    // It moved the root only once it had made the copy.
    nixos::protect(&pc.machine, "last-good", &store_path("good")).unwrap();
    pc.rebuild("bad");
    pc.power_on();
    assert_went_back(&pc, "good-2");
}

#[test]
fn without_room_for_a_first_copy_even_a_panic_goes_back_to_the_kept_system() {
    let pc = Pc::new(1);
    pc.suffer(&[Fault::NoRoomForKernels]);
    pc.rebuild("good");
    pc.power_on();
    pc.rebuild("untried");
    pc.rebuild("panics");
    pc.boot_default();
    pc.power_on();
    assert_eq!(*pc.boots.borrow(), ["good", "panics", "good"]);
    assert!(pc.loader().last_good().unwrap().is_none());
}

#[test]
fn a_full_data_partition_loses_no_reason() {
    let pc = Pc::commissioned(1);
    pc.rebuild("bad");
    pc.suffer(&[Fault::ReadOnly(Disk::Data)]);
    pc.power_on();
    pc.suffer(&[]);
    pc.power_on();
    std::fs::remove_dir_all(pc.machine.path("/var/lib/takt-trials")).unwrap();
    let last = History::read(&pc.machine).trials.pop().unwrap();
    assert_eq!(last.reasons, ["too slow"]);
    assert_eq!(last.fell_back_to.unwrap().system, store_path("good"));
}

#[test]
fn past_a_system_that_is_not_whole_it_takes_an_older_one_or_says_why_not() {
    let ruin = |pc: &Pc, name: &str| {
        let is_kernel = |file: &std::path::PathBuf| file.ends_with(format!("{name}.efi"));
        for kernel in pc.stored_files().into_iter().filter(is_kernel) {
            pc.damage(kernel, Damage::Zeroed);
        }
    };
    let pc = Pc::new(1);
    for name in ["good", "good-2"] {
        pc.rebuild(name);
        pc.power_on();
    }
    pc.rebuild("bad");
    ruin(&pc, "good-2");
    pc.power_on();
    assert_went_back(&pc, "good");

    ruin(&pc, "good");
    pc.rebuild("bad");
    assert!(way_back(&pc).is_err());
    pc.power_on();
    let (state, detail) = pc.gate_state();
    let why = "Staying up, because no kept system is whole; the last was generation 1, but \
               /EFI/takt/good.efi on the boot partition is missing or damaged";
    assert!(state == Rejected && detail.contains(why), "{detail}");
}

#[test]
fn a_reserve_that_was_spent_comes_back_with_the_next_rebuild() {
    let pc = Pc::commissioned(1);
    let reserves =
        || ["/var/lib/takt/reserve", "/boot/loader/takt-reserve"].map(|it| pc.machine.has(it));
    pc.rebuild("bad");
    pc.suffer(&[Fault::Full(Disk::Data), Fault::Full(Disk::Boot)]);
    pc.power_on();
    assert_eq!(reserves(), [false; 2]);
    pc.suffer(&[]);
    pc.rebuild("good-2");
    assert_eq!(reserves(), [true; 2]);
}

#[test]
fn an_entry_is_whole_with_secrets_after_its_initrd_but_not_without_the_initrd() {
    let pc = Pc::commissioned(1);
    pc.put(store_path("good").join("initrd"), "archive");
    let entry = pc.loader().last_good().unwrap().unwrap();
    assert!(pc.loader().ensure_whole(&entry, Compare::Bytes).is_err());
    let text = format!("{}\ninitrd /initrd.efi", entry.text);
    let entry = Entry { text, ..entry };
    for (content, is_whole) in [
        ("archive, secrets", true),
        ("archiv", false),
        ("arcXive", false),
    ] {
        pc.put("/boot/initrd.efi", content);
        assert_eq!(
            pc.loader().ensure_whole(&entry, Compare::Bytes).is_ok(),
            is_whole
        );
    }
}
