use std::cell::RefCell;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};
use takt::backup::save::Draft;
use takt::backup::{Backup, Manifest, contents, restore};
use takt::model::guest::NeededFile;
use takt_sys::files::power_cut::CHANGES_LEFT;

use super::plant::Plant;
use super::{fixture, write};

const VOLUME: &str = "var/lib/takt/guests/plc/data.img";

/// A controller and an HMI that share a folder, and a third guest that keeps nothing.
fn plant() -> Plant {
    let mut plant = Plant::tuned();
    for (path, text) in [
        (VOLUME, "retained"),
        ("var/lib/takt/guests/hmi/disks/c.raw", "windows"),
        ("var/lib/takt/runs/accept.json", "evidence"),
        ("var/lib/nixos/uid-map", "numbers"),
        ("srv/recipes/-bread [1]", "flour"),
        ("srv/elsewhere/vendor.img", "image"),
        ("etc/nixos/flake.nix", "edited"),
        ("etc/ssh/ssh_host_ed25519_key", "secret"),
        ("etc/hostname", "press"),
    ] {
        plant.write(path, text);
    }
    plant.link("run/booted-system", "/nix/store/a-system");
    plant.link("srv/vendor.img", "elsewhere/vendor.img");
    plant.link("var/lib/takt/guests/hmi/trap", "../../../../../etc/ssh");
    fs::create_dir_all(plant.path("var/lib/takt/guests/idle")).unwrap();
    fs::create_dir(plant.path("mnt")).unwrap();
    let needs = |path: &str, writable| NeededFile {
        path: path.into(),
        writable,
    };
    let mut guest = plant.plan.guests["plc"].clone();
    guest.needed_files = Vec::new();
    plant
        .plan
        .ordinary_guests
        .insert("idle".into(), guest.clone());
    guest.needed_files = vec![needs("/srv/recipes", true), needs("/srv/vendor.img", false)];
    plant
        .plan
        .ordinary_guests
        .insert("hmi".into(), guest.clone());
    guest
        .needed_files
        .push(needs("/var/lib/takt/guests/hmi/trap", false));
    plant.plan.guests.insert("plc".into(), guest);
    plant
}

/// Also returns the guests that were down for each archive.
fn save(plant: &Plant, to: &str, with_keys: bool) -> Result<(Manifest, Vec<Vec<String>>)> {
    let (machine, paused) = (plant.machine(), RefCell::new(Vec::new()));
    let manifest = contents::survey(&machine, &plant.plan, with_keys)?;
    let pause = |guests: &[String], work: &mut dyn FnMut() -> Result<()>| {
        paused.borrow_mut().push(guests.to_vec());
        work().map(|()| None)
    };
    let saved = Draft::new(&machine, manifest, &plant.path(to))?.save(&pause, &|| Ok(()))?;
    Ok((saved, paused.take()))
}

fn restored(backup: &Path) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    let data = root.path().join("var/lib/takt");
    fs::create_dir_all(&data).unwrap();
    write(root.path(), "etc/nixos/flake.nix", "the stick's");
    Backup::open(backup)
        .unwrap()
        .restore(root.path(), &data)
        .unwrap();
    root
}

fn read(root: &Path, path: &str) -> Option<String> {
    Some(fs::read_to_string(root.join(path)).ok()?.trim().to_owned())
}

#[test]
fn all_comes_back_and_only_a_files_writers_stop_for_it() {
    let plant = plant();
    let sparse = "var/lib/takt/guests/plc/sparse.img";
    File::create(plant.path(sparse))
        .unwrap()
        .set_len(1 << 30)
        .unwrap();
    let (manifest, paused) = save(&plant, "mnt/a", false).unwrap();
    assert_eq!(paused, [&["plc", "hmi"][..], &["hmi"], &[]]);
    assert!(manifest.bytes() < 1 << 20);

    let root = restored(&plant.path("mnt/a"));
    for (path, text) in [
        (VOLUME, Some("retained")),
        ("var/lib/takt/guests/hmi/disks/c.raw", Some("windows")),
        ("var/lib/takt/runs/accept.json", Some("evidence")),
        ("var/lib/nixos/uid-map", Some("numbers")),
        ("srv/recipes/-bread [1]", Some("flour")),
        ("srv/vendor.img", Some("image")),
        ("etc/nixos/flake.nix", Some("the stick's")),
        ("etc/nixos-from-backup/flake.nix", Some("edited")),
        ("etc/ssh/ssh_host_ed25519_key", None),
    ] {
        assert_eq!(read(root.path(), path).as_deref(), text, "{path}");
    }
    assert_eq!(root.path().join(sparse).metadata().unwrap().size(), 1 << 30);

    save(&plant, "mnt/b", true).unwrap();
    let root = restored(&plant.path("mnt/b"));
    assert!(read(root.path(), "etc/ssh/ssh_host_ed25519_key").is_some());
}

#[test]
fn it_opens_without_takt_and_holds_no_file_twice() {
    let plant = plant();
    save(&plant, "mnt/a", false).unwrap();
    let script = "sha256sum --check --quiet SHA256SUMS && for it in *.tar; do tar tf $it; done";
    let mut shell = Command::new("sh");
    let done = shell
        .args(["-c", script])
        .current_dir(plant.path("mnt/a"))
        .output()
        .unwrap();
    let listed = String::from_utf8(done.stdout).unwrap();
    assert_eq!(
        listed.lines().filter(|it| *it == VOLUME).count(),
        1,
        "{listed}"
    );
}

#[test]
fn a_bad_place_is_refused_and_a_failure_leaves_nothing() {
    let plant = plant();
    for (to, reason) in [
        ("mnt", "exists"),
        ("absent/a", "mount the drive"),
        ("srv/recipes/a", "its own backup"),
    ] {
        let error = save(&plant, to, false).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
    let machine = plant.machine();
    let manifest = contents::survey(&machine, &plant.plan, false).unwrap();
    plant.write("mnt/.a.partial/host.tar", "from a power cut");
    let draft = Draft::new(&machine, manifest, &plant.path("mnt/a")).unwrap();
    assert!(draft.save(&|_, _| bail!("no stop"), &|| Ok(())).is_err());
    assert_eq!(plant.path("mnt").read_dir().unwrap().count(), 0);
}

#[test]
fn a_damaged_or_partial_backup_is_refused() {
    type Damage = fn(PathBuf);
    let flip: Damage = |file| {
        let mut bytes = fs::read(&file).unwrap();
        bytes[40] ^= 1;
        fs::write(file, bytes).unwrap();
    };
    let cut: Damage = |file| fs::write(file, "").unwrap();
    let remove: Damage = |file| fs::remove_file(file).unwrap();
    let plant = plant();
    for name in ["SHA256SUMS", "backup.json", "guest-hmi.tar", "host.tar"] {
        for damage in [flip, cut, remove] {
            save(&plant, "mnt/a", false).unwrap();
            damage(plant.path("mnt/a").join(name));
            let error = format!("{:#}", Backup::open(&plant.path("mnt/a")).err().unwrap());
            assert!(
                error.contains("no whole backup") && error.contains(name),
                "{error}"
            );
            fs::remove_dir_all(plant.path("mnt/a")).unwrap();
        }
    }
}

#[test]
fn another_machines_backup_is_foreign() {
    let plant = plant();
    let (mut manifest, _) = save(&plant, "mnt/a", false).unwrap();
    let plan = Some(&plant.plan);
    assert_eq!(manifest.foreign_to(Some("press"), plan), None);
    assert!(
        manifest
            .foreign_to(Some("oven"), plan)
            .unwrap()
            .contains("host press")
    );
    manifest.guests = vec!["robot".into()];
    assert!(
        manifest
            .foreign_to(Some("press"), plan)
            .unwrap()
            .contains("robot")
    );
}

#[test]
fn a_power_cut_in_a_restore_leaves_the_old_data_or_the_new_and_loses_neither() {
    let plant = plant();
    save(&plant, "mnt/a", false).unwrap();
    let backup = Backup::open(&plant.path("mnt/a")).unwrap();
    for changes in 0.. {
        let root = tempfile::tempdir().unwrap();
        let data = root.path().join("var/lib/takt");
        let files = ["guests/plc/data.img", "runs/accept.json"];
        files.iter().for_each(|it| write(&data, it, "old"));
        CHANGES_LEFT.set(Some(changes));
        let ended = catch_unwind(AssertUnwindSafe(|| {
            backup.restore(root.path(), &data).unwrap()
        }));
        CHANGES_LEFT.set(None);

        restore::finish(&data).unwrap();
        let found = |folder: &Path| files.map(|it| read(folder, it).unwrap());
        if changes == 0 {
            assert_eq!(found(&data), ["old", "old"]);
        } else {
            assert_eq!(found(&data), ["retained", "evidence"]);
            assert_eq!(found(&data.join("before-restore-1")), ["old", "old"]);
        }
        assert_eq!(
            data.read_dir().unwrap().count(),
            2 + usize::from(changes > 0)
        );
        if ended.is_ok() {
            return assert!(changes > 4);
        }
    }
}

#[test]
fn version_1_is_restored() {
    let root = restored(Path::new(&fixture("backup-v1")));
    assert_eq!(read(root.path(), VOLUME).unwrap(), "retained");
    assert_eq!(
        read(root.path(), "etc/nixos-from-backup/flake.nix").unwrap(),
        "edited"
    );
}
