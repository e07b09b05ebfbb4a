use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::pc::{CPU, Pc};
use crate::{assert_says, command, json, text};

#[test]
fn shows_cores_nodes_and_named_devices() {
    let pc = Pc::two_sockets();
    let found = json("inspect", pc.root(), 0);
    assert_eq!(
        found["cores"],
        json!([[0, 6], [1, 7], [2, 8], [3, 9], [4, 10], [5, 11]])
    );
    assert_eq!(
        (&found["sockets"], &found["efficiency_cpus"]),
        (&json!(2), &json!([]))
    );
    assert_eq!(found["caches"].as_array().unwrap().len(), 8);
    let shown = text("inspect", pc.root(), 0);
    for line in [
        "4,10 performance 1 - 1024 KiB 8192 KiB, shared (#1)",
        "1 7910 MiB 3-5,9-11",
        "0000:00:01.0 8086:1901 3 0 pcieport Bridge\n",
        "0000:03:00.0 5112:2200 3 0 - Network controller: Fieldbus Makers Bus Manager\n",
        "Advised. Turn off Hyper-Threading:",
    ] {
        assert_says(&shown, line);
    }
}

#[test]
fn each_clue_finds_the_efficiency_cores() {
    let efficiency = |clue: fn(&Pc)| {
        let pc = Pc::new("0 1 2 3");
        clue(&pc);
        json("inspect", pc.root(), 0)["efficiency_cpus"].clone()
    };
    const TOP: &str = "cpufreq/cpuinfo_max_freq";
    let clues: [fn(&Pc); 4] = [
        |pc| pc.write("sys/devices/cpu_core/cpus", "0-1"),
        |pc| {
            [("0-1", "1024"), ("2-3", "600")]
                .iter()
                .for_each(|it| pc.on_cpus(it.0, "cpu_capacity", it.1))
        },
        |pc| {
            [("0", "5200"), ("1", "5000"), ("2-3", "3900")]
                .iter()
                .for_each(|it| pc.on_cpus(it.0, TOP, it.1))
        },
        |pc| {
            pc.on_cpus("0-3", "cpu_capacity", "1024");
            pc.caches(2, "2048K", "0 1");
            pc.caches(2, "4096K", "2-3");
        },
    ];
    for clue in clues {
        assert_eq!(efficiency(clue), json!([2, 3]));
    }
    let favoured = |pc: &Pc| {
        [("0-1", "5750"), ("2-3", "5250")]
            .iter()
            .for_each(|it| pc.on_cpus(it.0, TOP, it.1))
    };
    assert_eq!(efficiency(favoured), json!([]));
    assert_eq!(efficiency(|pc| pc.caches(2, "2048K", "0-2 3")), json!([]));
    assert_eq!(efficiency(|_| {}), Value::Null);
}

#[test]
fn reads_each_firmware_setting() {
    let idle = "cpu0/cpuidle/state";
    for (id, files, flags, state) in [
        ("smt", "smt/active=1", "", json!("on")),
        ("smt", "smt/control=forceoff", "", json!("on")),
        ("smt", "smt/control=notsupported", "", json!("off")),
        (
            "frequency-scaling",
            "cpu0/cpufreq/scaling_driver=acpi-cpufreq",
            "",
            json!("on"),
        ),
        ("frequency-scaling", "", "hwp", json!("on")),
        ("frequency-scaling", "", "", json!("off")),
        ("frequency-scaling", "", "svm", Value::Null),
        (
            "frequency-scaling",
            "cpu0/power/control=auto",
            "svm",
            json!("off"),
        ),
        ("turbo", "intel_pstate/no_turbo=0", "", json!("on")),
        ("turbo", "intel_pstate/no_turbo=1", "", json!("off")),
        ("turbo", "", "svm cpb", json!("on")),
        (
            "c-states",
            &format!("{idle}0/name=POLL {idle}1/name=C1_ACPI"),
            "",
            json!("off"),
        ),
        (
            "c-states",
            &format!("{idle}0/name=POLL {idle}1/name=C10"),
            "",
            json!("on"),
        ),
        (
            "c-states",
            &format!("{idle}0/name=C1 ../../../module/processor/parameters/max_cstate=1"),
            "",
            Value::Null,
        ),
        ("c-states", "", "", Value::Null),
        (
            "iommu",
            "../../../class/iommu/dmar0/uevent=",
            "",
            json!("on"),
        ),
        (
            "iommu",
            "../../../firmware/acpi/tables/IVRS=",
            "",
            json!("on"),
        ),
        (
            "iommu",
            "../../../firmware/acpi/tables/APIC=",
            "",
            json!("off"),
        ),
        ("iommu", "", "", Value::Null),
        ("virtualisation", "", "svm", json!("on")),
        ("virtualisation", "", "", json!("off")),
    ] {
        let pc = Pc::new("0 1");
        let vendor = if flags.contains("svm") {
            "AuthenticAMD"
        } else {
            "GenuineIntel"
        };
        pc.processor(vendor, &format!("fpu {flags}"));
        for (file, content) in files.split(' ').filter_map(|it| it.split_once('=')) {
            pc.write(&format!("{CPU}/{file}"), content);
        }
        let found = json("inspect", pc.root(), 0);
        let setting = found["firmware"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["id"] == id);
        assert_eq!(
            setting.unwrap()["state"],
            state,
            "{id} with {files} {flags}"
        );
    }
}

#[test]
fn names_the_menu_of_the_processors_maker() {
    let pc = Pc::new("0-1 2-3");
    pc.processor("AuthenticAMD", "fpu");
    let shown = text("inspect", pc.root(), 0);
    assert_says(&shown, "Required. Turn on SVM Mode:");
    assert_says(&shown, "Check, as Linux cannot see it. Turn on IOMMU:");
    assert!(
        !shown.contains("Turn off Core Performance Boost"),
        "{shown}"
    );
}

#[test]
fn an_old_tree_gives_what_it_can() {
    let pc = Pc::new("0,2 1,3");
    pc.remove(CPU);
    pc.on_cpus("0,2", "topology/thread_siblings", "00000005");
    pc.on_cpus("1,3", "topology/thread_siblings", "0000000a");
    pc.on_cpus("4", "online", "0");
    pc.write("proc/cmdline", "quiet isolcpus=managed_irq,domain,2-N");
    let found = json("inspect", pc.root(), 0);
    assert_eq!(
        (&found["online"], &found["cores"]),
        (&json!([0, 1, 2, 3]), &json!([[0, 2], [1, 3]]))
    );
    assert_eq!(found["isolated"], json!([2, 3]));
    for key in ["sockets", "caches", "nodes", "pci", "kernel"] {
        assert_eq!(found[key], Value::Null, "{key}");
    }

    pc.remove("sys");
    let paragraph = |cpu: u32| {
        format!(
            "processor : {cpu}\nphysical id : {}\ncore id : 0\n\n",
            cpu / 2
        )
    };
    pc.write("proc/cpuinfo", &[0, 1, 2].map(paragraph).concat());
    assert_eq!(json("inspect", pc.root(), 0)["cores"], json!([[0, 1], [2]]));
}

#[test]
fn cores_that_contradict_each_other_are_unknown() {
    let pc = Pc::new("0-1 2-3");
    pc.on_cpus("2", "topology/thread_siblings_list", "1-2");
    assert_eq!(json("inspect", pc.root(), 0)["cores"], Value::Null);
    assert_says(&text("suggest", pc.root(), 2), "which CPUs share a core");
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let below = |path: PathBuf| {
        if path.is_dir() {
            files_below(&path)
        } else {
            vec![path]
        }
    };
    entries
        .flat_map(below)
        .filter(|path| path.is_file())
        .collect()
}

#[test]
fn no_missing_or_garbled_file_crashes_it() {
    let pc = Pc::new("0 1");
    pc.caches(2, "1024K", "0 1");
    pc.device("0000:03:00.0", "5112:2200", "028000", 3, "");
    for file in files_below(pc.root()) {
        let content = fs::read(&file).unwrap();
        for damage in [None, Some("4294967295"), Some("0xé\x1b")] {
            damage
                .map_or_else(|| fs::remove_file(&file), |it| fs::write(&file, it))
                .unwrap();
            command("inspect", pc.root()).assert().code(0);
            let status = command("suggest --card 03:00.0", pc.root())
                .output()
                .unwrap()
                .status;
            assert!(
                matches!(status.code(), Some(0..=2)),
                "{file:?} as {damage:?}"
            );
        }
        fs::write(&file, content).unwrap();
    }
}

#[test]
fn a_machines_words_cannot_steer_the_terminal() {
    let pc = Pc::new("0 1");
    pc.write("sys/class/dmi/id/product_name", "PC\x1b[2J\nCores 64");
    assert_says(
        &text("inspect", pc.root(), 0),
        r"Board PC\u{1b}[2J\nCores 64",
    );
}

#[test]
fn inspect_and_suggest_tell_what_would_fail_the_first_trial() {
    let clocks = "sys/devices/system/clocksource/clocksource0/available_clocksource";
    let timer = "sys/class/watchdog/watchdog0/options";
    let fit = || {
        let pc = Pc::new("0 1");
        pc.write(clocks, "tsc hpet acpi_pm");
        pc.write(timer, "0x8180");
        pc.write(&timer.replace("options", "identity"), "iTCO_wdt");
        pc.write("proc/interrupts", "CPU0\n 9: 0 IR-IO-APIC 9-fasteoi acpi");
        pc.write("sys/class/mem/null/dev", "1:3");
        pc.write("sys/firmware/efi/fw_platform_size", "64");
        pc.write("sys/firmware/memmap/0/type", "System RAM");
        pc.provide(
            "0000:00:1f.6",
            "net/eno1",
            &[("carrier", "1"), ("device", "")],
        );
        pc
    };
    let complaints = |pc: &Pc, command| {
        let shown = text(command, pc.root(), 0);
        let is_complaint = |it: &&str| it.contains("Required.") || it.contains("would fail");
        Vec::from_iter(shown.lines().filter(is_complaint).map(String::from))
    };
    for (path, content, words) in [
        (clocks, Some("hpet acpi_pm"), "gave up the TSC"),
        (timer, Some("0x580"), "watchdogSeconds = null"),
        ("sys/class/watchdog", None, "watchdogSeconds = null"),
        ("proc/interrupts", Some("CPU0\n 9: 0 IO-APIC"), "remapping"),
        ("sys/firmware/efi", None, "UEFI"),
        (
            "sys/class/net/eno1/carrier",
            Some("0"),
            "checks.network = null",
        ),
        (
            "sys/class/dmi/id/sys_vendor",
            Some("QEMU"),
            "acceptEmulated",
        ),
    ] {
        let pc = fit();
        content.map_or_else(|| pc.remove(path), |it| pc.write(path, it));
        for command in ["inspect", "suggest"] {
            let said = complaints(&pc, command);
            assert!(
                said.len() == 1 && said[0].contains(words),
                "{path}: {said:?}"
            );
        }
    }
    assert_eq!(complaints(&fit(), "inspect"), [] as [String; 0]);
}
