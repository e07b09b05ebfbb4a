use takt::install::disks::{Content, Disk, Partition};
use takt::install::layout::{ESP_TYPE, GIB, ROOT_TYPE};
use takt::install::proposal::Proposal;

const GENERIC: &str = "0fc63daf-8483-4772-8e79-3d69d8477de4";
/// So that the root needs 11 GiB.
const CLOSURE_BYTES: u64 = 5 * GIB;

fn content(kind: &str, label: &str) -> Option<Content> {
    Some(Content {
        kind: kind.into(),
        label: Some(label.into()),
    })
}

/// The partitions follow each other, as (type, label, GiB).
fn disk(name: &str, gib: u64, partitions: &[(&str, &str, u64)]) -> Disk {
    let mut disk = Disk {
        name: name.into(),
        bytes: gib * GIB,
        ..Disk::default()
    };
    let mut start_bytes = 1 << 20;
    for (index, (kind, label, gib)) in partitions.iter().enumerate() {
        disk.partitions.push(Partition {
            device: format!("{name}{}", index + 1),
            start_bytes,
            bytes: gib * GIB,
            kind: (*kind).into(),
            uuid: Some(index.to_string()),
            name: Some((*label).into()),
            content: content("ext4", label),
        });
        start_bytes += gib * GIB;
    }
    disk
}

fn installed(name: &str, root_gib: u64) -> Disk {
    let partitions = [
        (ESP_TYPE, "boot", 2),
        (ROOT_TYPE, "nixos", root_gib),
        (GENERIC, "takt-data", 20),
    ];
    disk(name, 23 + root_gib, &partitions)
}

fn propose(disks: &[Disk], erases_data: bool) -> Proposal {
    let payload = super::payload();
    Proposal::new(&disks[0], disks, &payload, CLOSURE_BYTES, erases_data)
}

fn refusals(disks: &[Disk]) -> String {
    propose(disks, false).refusals.join("\n")
}

#[test]
fn a_reinstall_keeps_the_data_and_what_the_user_has_added() {
    let mut disk = installed("sda", 11);
    disk.partitions.push(Partition {
        device: "sda4".into(),
        start_bytes: 33 * GIB + (1 << 20),
        ..Partition::default()
    });
    let proposal = propose(&[disk.clone()], false);
    assert!(proposal.kept == ["sda3", "sda4"] && proposal.refusals.is_empty());
    assert!(propose(&[disk], true).kept.is_empty());
}

#[test]
fn either_name_saves_the_data() {
    let (mut renamed, mut relabelled) = (installed("sda", 11), installed("sda", 11));
    renamed.partitions[2].name = None;
    relabelled.partitions[2].content = content("ext4", "mine");
    for disk in [renamed, relabelled] {
        assert_eq!(propose(&[disk], false).kept, ["sda3"]);
    }
}

#[test]
fn doubt_about_the_data_stops_all_but_erase_data() {
    type Damage = fn(&mut Vec<Partition>);
    let cases: [(Damage, &str); 6] = [
        (|it| it[0].kind = "ee".into(), "GPT is damaged"),
        (|it| it[2].content = None, "e2fsck /dev/sda3"),
        (|it| it[2].uuid = None, "in a GPT"),
        (|it| it[2].kind = ROOT_TYPE.into(), "in a GPT"),
        (|it| it[0].kind = ROOT_TYPE.into(), "sda2 is a second"),
        (|it| it[0].name = Some("takt-data".into()), "several"),
    ];
    for (damage, reason) in cases {
        let mut disks = [installed("sda", 11)];
        damage(&mut disks[0].partitions);
        assert!(refusals(&disks).contains(reason), "{reason}");
        assert!(propose(&disks, true).refusals.is_empty(), "{reason}");
    }
}

#[test]
fn the_size_that_a_refusal_names_is_enough() {
    assert!(refusals(&[disk("sda", 14, &[])]).contains("15.0 GiB or more"));
    assert_eq!(refusals(&[disk("sda", 15, &[])]), "");
    let cramped = refusals(&[installed("sda", 10)]);
    assert!(cramped.contains("needs 13.0 GiB, and the data leaves 12.0 GiB"));
}

#[test]
fn a_label_may_be_only_on_what_is_erased() {
    let said = refusals(&[installed("sda", 11), installed("sdb", 11)]);
    assert!(said.contains("sdb1 also has the label boot") && said.contains("/dev/sdb2"));
    let mut disks = [installed("sda", 11)];
    disks[0].partitions[2].content = content("ext4", "nixos");
    assert!(refusals(&disks).contains("sda3 also has the label nixos"));
}

#[test]
fn no_flag_frees_the_medium_or_an_unreadable_disk() {
    let mut disks = [0; 3].map(|_| installed("sda", 11));
    disks[0].content = content("iso9660", "TAKT");
    disks[1].holds_live_image = true;
    disks[2].unreadable = Some("I/O error".into());
    for disk in disks {
        assert_eq!(propose(&[disk], true).refusals.len(), 1);
    }
}

#[test]
fn it_shows_the_disk_and_the_fate_of_each_partition() {
    let mut disk = installed("sda", 11);
    disk.model = Some("SSD\x1b[2J".into());
    disk.serial = Some("S42".into());
    disk.modules = vec!["sd_mod".into(), "mpt3sas".into(), "xhci_pci".into()];
    let expected = "\
sda: SSD\\u{1b}[2J, 34.0 GiB, serial S42
  sda1  2.0 GiB   ext4  boot       WILL BE ERASED
  sda2  11.0 GiB  ext4  nixos      WILL BE ERASED
  sda3  20.0 GiB  ext4  takt-data  will be kept
  Warning: the system may not find this disk when it boots; add mpt3sas to \
boot.initrd.availableKernelModules, and make the stick again on the build machine
";
    assert_eq!(propose(&[disk], false).to_string(), expected);
}

#[test]
fn a_backup_must_fit_the_data_partition_that_is_made_or_kept() {
    let used = [
        (ESP_TYPE, "boot", 2),
        (ROOT_TYPE, "nixos", 20),
        (GENERIC, "takt-data", 10),
    ];
    for (partitions, fitting_gib) in [(&[][..], 17), (&used, 8)] {
        for (backup_gib, refusals) in [(fitting_gib, 0), (fitting_gib + 2, 1)] {
            let mut proposal = propose(&[disk("sda", 42, partitions)], false);
            proposal.require_room_for_backup(backup_gib * GIB, CLOSURE_BYTES);
            assert_eq!(proposal.refusals.len(), refusals, "{proposal}");
        }
    }
}
