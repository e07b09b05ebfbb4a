use std::fs;
use std::os::unix::fs::symlink;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use takt::model::plan::Plan;
use takt::model::tour::{RoundResult, ScheduledBoot, Tour};
use takt::tour::{self, NextAction, schedule};
use takt_sys::Machine;
use tempfile::TempDir;

use crate::settings;

const FULL: &str = "/nix/store/full";

fn plan() -> Plan {
    Plan::from_json(include_str!("../fixtures/plan-v1.json")).unwrap()
}

/// A system with two stages and a specialisation of the user's.
fn installed() -> TempDir {
    let root = tempfile::tempdir().unwrap();
    let put = |path: &str, text: &str| {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    };
    put("boot/loader/loader.conf", "preferred nixos-full.conf");
    put("nix/store/full/specialisation/.keep", "");
    for (name, counter, mark) in [
        ("full", "", ""),
        ("untuned", "+0-1", "takt.stage=untuned"),
        ("peer", "+0-3", "takt.stage=peer"),
        ("desktop", "", ""),
    ] {
        let entry = format!("options init=/nix/store/{name}/init {mark}");
        put(
            &format!("boot/loader/entries/nixos-{name}{counter}.conf"),
            &entry,
        );
        let link = root.path().join("nix/store/full/specialisation").join(name);
        symlink(format!("/nix/store/{name}"), link).unwrap();
    }
    put("proc/cmdline", "");
    put("run/.keep", "");
    symlink(FULL, root.path().join("run/booted-system")).unwrap();
    root
}

fn systems(root: &Path, wanted: &[&str]) -> Result<Vec<ScheduledBoot>, String> {
    let wanted: Vec<_> = wanted.iter().map(|it| it.to_string()).collect();
    schedule::systems(&Machine::at(root).unwrap(), &plan(), &wanted).map_err(|it| format!("{it:#}"))
}

#[test]
fn the_route_has_the_stages_and_turns_round() {
    let root = installed();
    let stops = schedule::alternate(&systems(root.path(), &[]).unwrap(), 3);
    let names: Vec<_> = stops
        .iter()
        .map(|it| format!("{}{}", it.name, it.round))
        .collect();
    assert_eq!(
        names.join(" "),
        "peer1 untuned1 takt1 takt2 untuned2 peer2 peer3 untuned3 takt3"
    );
    let entries: Vec<_> = stops[..3].iter().map(|it| it.entry_id.as_deref()).collect();
    assert_eq!(entries, [Some("nixos-peer"), Some("nixos-untuned"), None]);
    assert_eq!(systems(root.path(), &["peer"]).unwrap().len(), 2);
}

#[test]
fn a_tour_that_could_not_end_on_this_system_or_names_no_stage_is_refused() {
    let root = installed();
    let error = systems(root.path(), &["desktop"]).unwrap_err();
    assert!(error.contains("choose from peer, untuned"), "{error}");
    let config = root.path().join("boot/loader/loader.conf");
    fs::write(config, "preferred nixos-desktop.conf").unwrap();
    assert!(
        systems(root.path(), &[])
            .unwrap_err()
            .contains("reboot first")
    );
}

fn started(rounds: u32) -> (TempDir, Vec<ScheduledBoot>) {
    let stop = |name: &str, system: &str, entry_id: Option<&str>| ScheduledBoot {
        name: name.into(),
        round: 0,
        system: system.into(),
        entry_id: entry_id.map(String::from),
    };
    let systems = [
        stop("thesis", "/nix/store/thesis", Some("nixos-thesis")),
        stop("takt", FULL, None),
    ];
    let (folder, route) = (
        tempfile::tempdir().unwrap(),
        schedule::alternate(&systems, rounds),
    );
    tour::store(folder.path(), &Tour::new(settings(), route.clone())).unwrap();
    (folder, route)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Measured,
    NeverBoots,
    DiesMeasuring,
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn whatever_dies_each_stop_is_tried_once_and_recorded_as_it_went(
        mut fates in prop::collection::vec(
            prop::sample::select(&[Fate::Measured, Fate::NeverBoots, Fate::DiesMeasuring][..]),
            6,
        ),
    ) {
        let (folder, route) = started(3);
        for (fate, stop) in fates.iter_mut().zip(&route) {
            // The loader has nothing else to fall back to.
            if *fate == Fate::NeverBoots && stop.entry_id.is_none() {
                *fate = Fate::Measured;
            }
        }
        let boot = |system: &Path, fate: Fate| {
            let measure = |_: &Tour, stop: &ScheduledBoot| {
                assert_eq!(stop.system, system);
                if fate == Fate::DiesMeasuring {
                    resume_unwind(Box::new("the power fails"));
                }
                vec![RoundResult { name: stop.name.clone(), round: stop.round, ..RoundResult::default() }]
            };
            catch_unwind(AssertUnwindSafe(|| tour::step(folder.path(), system, measure).unwrap()))
        };
        let mut then = NextAction::Boot(route[0].clone());
        for (stop, &fate) in route.iter().zip(&fates) {
            prop_assert_eq!(&then, &NextAction::Boot(stop.clone()));
            let system = if fate == Fate::NeverBoots { FULL.into() } else { stop.system.clone() };
            then = boot(&system, fate).or_else(|_| boot(Path::new(FULL), Fate::Measured)).unwrap();
        }
        prop_assert_eq!(then, NextAction::Finish);

        let fate_of = |visit: &RoundResult| match visit.failure.as_deref() {
            None => Fate::Measured,
            Some("the system did not boot") => Fate::NeverBoots,
            Some(_) => Fate::DiesMeasuring,
        };
        let visits = tour::require(folder.path()).unwrap().visits;
        prop_assert_eq!(visits.iter().map(fate_of).collect::<Vec<_>>(), fates);
    }
}

#[test]
fn a_newly_installed_system_is_neither_measured_nor_rebooted() {
    let (folder, _) = started(1);
    let system = PathBuf::from("/nix/store/newer");
    let then = tour::step(folder.path(), &system, |_, _| unreachable!()).unwrap();
    assert_eq!(then, NextAction::Leave);
}
