use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use takt_sys::recording::{Outcome, Recording};
use takt_sys::{Machine, is_absent};

use crate::pc::Pc;
use crate::plant::{Plant, USER};
use crate::{FIXTURES, assert_says, command, json, text};

fn save(root: &Path) -> PathBuf {
    let file = root.join("saved.json.gz");
    let saved = json(&format!("snapshot --out {}", file.display()), root, 0);
    assert_eq!(saved["warnings"], json!([]));
    file
}

fn unpacked(file: &Path) -> String {
    let mut text = String::new();
    GzDecoder::new(&fs::read(file).unwrap()[..])
        .read_to_string(&mut text)
        .unwrap();
    text
}

fn fixture() -> PathBuf {
    Path::new(FIXTURES).join("snapshot-v1.json.gz")
}

#[test]
fn inspect_and_suggest_answer_alike_on_a_computer_with_other_pci_names() {
    let pc = Pc::two_sockets();
    let file = save(pc.root());
    for arguments in ["inspect --json", "suggest --cores 2 --card 03:00.0 --json"] {
        let mut elsewhere = command(arguments, &file);
        elsewhere.env("TAKT_PCI_IDS", "/dev/null");
        elsewhere.assert().stdout(text(arguments, pc.root(), 0));
    }
    assert_says(&text("audit", &file, 2), "holds no plan");
}

#[test]
fn audit_and_irqs_answer_alike() {
    let plant = Plant::tuned();
    plant.write("proc/sys/kernel/sched_rt_runtime_us", "950000");
    plant.thread((77, 77), "intruder", USER, "4", 0);
    fs::remove_file(plant.path("proc/irq/default_smp_affinity")).unwrap();
    let (root, file) = (plant.path(""), save(&plant.path("")));
    assert_says(&text("audit", &file, 1), "intruder (77)");
    assert_eq!(json("audit", &file, 1), json("audit", &root, 1));
    assert_eq!(json("irqs", &file, 0), json("irqs", &root, 0));
}

#[test]
fn a_plan_that_came_later_gets_the_same_audit() {
    let plant = Plant::tuned();
    fs::rename(plant.path("etc/takt/plan.json"), plant.path("later.json")).unwrap();
    let arguments = format!("audit --plan {}", plant.path("later.json").display());
    let file = save(&plant.path(""));
    assert_eq!(
        json(&arguments, &file, 1),
        json(&arguments, &plant.path(""), 1)
    );
}

#[test]
fn holds_no_serial_number_or_address_and_still_audits_alike() {
    let private = [
        "root=UUID=A1B2-C3D4",
        "resume=/dev/disk/by-id/nvme-Disk_SN4711",
        "ip=plant7.example",
        "peer=198.51.100.7",
        "peer6=2001:db8::7",
        "net6=2001:db8:1::/64",
        "board=02:00:5e:10:00:07",
        "port=enx02005e100008",
        "part=123e4567-e89b-12d3-a456-426614174000",
    ];
    let plant = Plant::tuned();
    let mut plan: Value = serde_json::from_str(&plant.read("etc/takt/plan.json")).unwrap();
    let parameters = plan["boot"]["kernel_parameters"].as_array_mut().unwrap();
    parameters.extend(private.map(Value::from));
    plan["gate"]["checks"] = json!({"reach": ["ping", "cell9.example"]});
    plant.write("etc/takt/plan.json", &plan.to_string());
    let line = format!("{} {}", plant.read("proc/cmdline"), private.join(" "));
    plant.write("proc/cmdline", &line);
    plant.write("proc/sys/kernel/hostname", "press12");
    plant.write("sys/class/dmi/id/product_serial", "SN0815");
    plant.write("sys/class/dmi/id/bios_version", "5.1.0.2");
    plant.link("proc/900/fd/3", "/home/recipe.db");
    plant.write(
        "proc/900/smaps",
        &format!(
            "7f00dead0000-7f00dead1000 rw-p\n{}",
            plant.read("proc/900/smaps")
        ),
    );
    let stat = plant.read("proc/1/task/1/stat");
    let mut fields: Vec<_> = stat.split(' ').collect();
    fields[27] = "140737488347136";
    plant.write("proc/1/task/1/stat", &fields.join(" "));

    let file = save(&plant.path(""));
    let stored = unpacked(&file);
    let secrets = "A1B2 SN4711 plant7 198.51 db8 5e:10 5e100008 123e4567 cell9 press12 SN0815 recipe 7f00dead 1407374";
    for secret in secrets.split(' ') {
        assert!(!stored.contains(secret), "{secret}");
    }
    assert!(stored.contains("5.1.0.2"));
    assert_eq!(json("audit", &file, 1), json("audit", &plant.path(""), 1));
}

#[test]
fn what_a_snapshot_did_not_see_is_not_taken_for_missing() {
    let mut recording = Recording::default();
    recording
        .folders
        .insert("/sys".into(), Outcome::Given(vec!["bus".into()]));
    let machine = Machine::replaying(recording);
    assert!(is_absent(
        &machine.read("/sys/fs/resctrl/mode").unwrap_err()
    ));
    assert!(machine.has("/sys/bus") && !machine.has("/sys/fs"));
    assert!(machine.take_gaps().is_empty());

    // These exist on the computer that runs the test.
    for path in ["/proc/self/stat", "/sys/bus/../../proc/self/stat"] {
        assert!(!is_absent(&machine.read(path).unwrap_err()));
        assert!(!machine.has(path) && !machine.path(path).exists());
        assert_eq!(machine.take_gaps(), [path]);
    }
    assert!(machine.ask("the agent", || Ok(true)).is_err());
}

#[test]
fn an_audit_that_had_to_guess_says_so() {
    let plant = Plant::tuned();
    let mut stored: Value = serde_json::from_str(&unpacked(&save(&plant.path("")))).unwrap();
    let links = stored["machine"]["links"].as_object_mut().unwrap();
    links.remove("/proc/1/fd/12").unwrap();
    plant.write("edited.json", &format!("\u{feff}{stored}\r"));
    let shown = text("audit", &plant.path("edited.json"), 1);
    assert_says(&shown, "UNKNOWN snapshot.gaps");
    assert_says(&shown, "does not hold /proc/1/fd/12");
}

#[test]
fn refuses_what_is_no_snapshot_and_overwrites_nothing() {
    let pc = Pc::new("0 1");
    let file = save(pc.root());
    let again = format!("snapshot --out {}", file.display());
    assert_says(&text(&again, pc.root(), 2), "exists");

    let (packed, plain) = (fs::read(&file).unwrap(), unpacked(&file));
    let mut bomb = GzEncoder::new(Vec::new(), Compression::fast());
    bomb.write_all(&vec![b' '; 65 << 20]).unwrap();
    for (content, why) in [
        (packed[..packed.len() - 4].to_vec(), "damaged or cut short"),
        (bomb.finish().unwrap(), "unpacks to more"),
        (
            plain.replace("\"version\": 1", "\"version\": 2").into(),
            "version 2",
        ),
        (
            plain.replace("\"files\"", "\"others\"").into(),
            "damaged takt-snapshot",
        ),
        ("[".repeat(100_000).into(), "not a takt-snapshot file"),
    ] {
        fs::write(&file, content).unwrap();
        assert_says(&text("inspect", &file, 2), why);
    }
}

/// Taken on the rig, with its guest running.
#[test]
fn version_1_opens_whole() {
    let found = json("inspect", &fixture(), 0);
    assert_eq!(
        (&found["cores"], &found["isolated"]),
        (&json!([[0], [1]]), &json!([1]))
    );
    assert_says(&text("suggest --card 8086:10d3", &fixture(), 0), "82574L");
    assert_says(&text("irqs", &fixture(), 0), "CPU 0/KVM FIFO 1 1");
    let audit = command("audit", &fixture()).output().unwrap().stdout;
    for id in [
        "cpu.isolated",
        "threads.on-isolated-cpus",
        "guest.plc.memory",
        "guest.plc.agent",
        "guest.plc.clock",
    ] {
        assert_says(&String::from_utf8_lossy(&audit), &format!("\npass {id} "));
    }
}

#[test]
fn a_snapshot_that_stands_for_too_much_is_refused_under_a_cap_of_1_gb() {
    let pc = Pc::new("0 1");
    let file = save(pc.root());
    let stored: Value = serde_json::from_str(&unpacked(&file)).unwrap();
    let edited = |changes: &[(&str, &str, Value)]| {
        let mut stored = stored.clone();
        for (table, path, content) in changes {
            stored["machine"][table][path] = content.clone();
        }
        stored.to_string()
    };
    let wide = format!("{{\"plan\":[{}0]}}", "{\"\":0},".repeat(3 << 20));
    let stat = format!("2 (k) S{}", " 0".repeat(50));
    let multiplied = edited(&[
        ("files", "/proc/interrupts", json!("CPU0")),
        ("folders", "/proc", json!(vec!["2"; 1000])),
        ("folders", "/proc/2/task", json!(vec!["2"; 1000])),
        ("files", "/proc/2/task/2/stat", json!(stat)),
        (
            "files",
            "/proc/2/task/2/status",
            json!("Cpus_allowed_list: 0-1023"),
        ),
    ]);
    for (content, name) in [(wide, "inspect"), (multiplied, "irqs")] {
        fs::write(&file, content).unwrap();
        let mut capped = assert_cmd::Command::new("sh");
        capped.args([
            "-c",
            "ulimit -v 1000000; exec \"$@\"",
            "sh",
            env!("CARGO_BIN_EXE_takt"),
        ]);
        let done = capped.args([name, "--root"]).arg(&file).assert().code(2);
        let said = String::from_utf8_lossy(&done.get_output().stderr).into_owned();
        assert!(
            said.starts_with("takt: cannot use") && said.contains("768 MiB"),
            "{said}"
        );
    }
}

#[test]
fn of_two_snapshots_with_one_name_only_the_first_is_saved() {
    let plant = Plant::tuned();
    let (pipe, out) = (plant.path("pipe"), plant.path("saved.json.gz"));
    assert_cmd::Command::new("mkfifo")
        .arg(&pipe)
        .assert()
        .success();
    let arguments = format!("snapshot --out {} --plan {}", out.display(), pipe.display());
    std::thread::scope(|scope| {
        let slower = scope.spawn(|| text(&arguments, &plant.path(""), 2));
        // This opens only once the slower one has seen that the name is free.
        let mut plan = fs::File::create(&pipe).unwrap();
        let first = fs::read(save(&plant.path(""))).unwrap();
        plan.write_all(crate::plant::PLAN.as_bytes()).unwrap();
        drop(plan);
        assert_says(&slower.join().unwrap(), "exists");
        assert_eq!(fs::read(&out).unwrap(), first);
    });
}
