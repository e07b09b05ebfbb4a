use serde_json::{Value, json};

use crate::pc::{CPU, Pc};
use crate::{assert_says, json, text};

fn realtime(pc: &Pc, cores: u32) -> Value {
    json(&format!("suggest --cores {cores}"), pc.root(), 0)["realtime"].clone()
}

#[test]
fn takes_whole_performance_cores_and_idles_their_siblings() {
    let pc = Pc::hybrid();
    let found = json("suggest --cores 3", pc.root(), 0);
    assert_eq!(
        (&found["realtime"], &found["idle"]),
        (&json!([2, 4, 6]), &json!([3, 5, 7]))
    );
    assert_eq!(
        found["housekeeping"],
        json!([0, 1, 8, 9, 10, 11, 12, 13, 14, 15])
    );
    let nix = text("suggest --cores 3", pc.root(), 0);
    for words in [
        "vendor = \"intel\";\n cpus = \"0-15\";",
        "idleCpus = \"3,5,7\";\n memoryMiB = 16384;",
        "cpus = \"2,4,6\";\n memoryMiB = 1024;\n };\n};\n",
        "# Performance cores: CPUs 8-15 are efficiency cores.",
        "# The L2 cache is the guest's own.",
        "# The L3 cache is shared with 10 of the host's CPUs.",
        "# - Advised. Turn off Hyper-Threading",
    ] {
        assert_says(&nix, words);
    }
    assert!(!nix.contains("WARNING"), "{nix}");
}

#[test]
fn prefers_a_cache_of_their_own() {
    let pc = Pc::new("0 1 2 3 4 5 6 7 8");
    pc.caches(3, "16384K", "0,6-8 1-2 3-5");
    assert_eq!(realtime(&pc, 2), json!([1, 2]));
    assert_eq!(realtime(&pc, 3), json!([3, 4, 5]));
    assert_eq!(realtime(&pc, 5), json!([1, 2, 3, 4, 5]));
    assert_eq!(realtime(&pc, 6), json!([1, 2, 3, 4, 5, 8]));
    assert_says(
        &text("suggest --cores 3", pc.root(), 0),
        "The L3 cache is the guest's own",
    );

    assert_says(
        &text("suggest", pc.root(), 0),
        "own, add 1 to machine.idleCpus",
    );

    let clusters = Pc::new("0 1 2 3");
    clusters.caches(2, "2048K", "0,3 1-2");
    assert_eq!(realtime(&clusters, 2), json!([1, 2]));
}

#[test]
fn keeps_to_the_cards_node_or_else_away_from_cpu_0s() {
    let pc = Pc::two_sockets();
    let placed = |arguments: &str| {
        let found = json(&format!("suggest {arguments}"), pc.root(), 0);
        json!([found["realtime"], found["numa_node"]])
    };
    assert_eq!(placed("--cores 2"), json!([[4, 5], 1]));
    assert_eq!(placed("--cores 2 --card 03:00.0"), json!([[1, 2], 0]));
    assert_eq!(placed("--cores 4"), json!([[2, 3, 4, 5], null]));
    assert_says(
        &text("suggest --cores 4", pc.root(), 0),
        "WARNING: No one NUMA node",
    );
    assert_says(
        &text("suggest --card 5112:2200 --card 0000:03:00.0", pc.root(), 0),
        "numaNode = 0;\n # For an ordinary network port, with DHCP, leave out `fieldbus`.\n \
         pci = [\n # Network controller: Fieldbus Makers Bus Manager\n \
         { address = \"0000:03:00.0\"; id = \"5112:2200\"; fieldbus = true; }\n ];",
    );
}

#[test]
fn refuses_what_the_machine_cannot_give() {
    let (hybrid, server) = (Pc::hybrid(), Pc::two_sockets());
    server.device("0000:04:00.0", "8086:1533", "020000", 4, "igb");
    server.device("0000:04:00.1", "8086:1533", "020000", 4, "igb");
    for (pc, arguments, why) in [
        (
            &hybrid,
            "--cores 4",
            "more than its 3 performance core(s) besides CPU 0's",
        ),
        (
            &hybrid,
            "--memory-mib 15360",
            "16384 MiB cannot hold 15360 MiB",
        ),
        (&hybrid, "--card 03:00.0", "PCI devices are unknown"),
        (
            &server,
            "--card 03:00.0 --cores 3",
            "node 0, which has only 2 core(s)",
        ),
        (
            &server,
            "--card 03:00.0 --memory-mib 7168",
            "node 0, which has only 7910 MiB",
        ),
        (&server, "--card 09:00.0", "no PCI device 09:00.0"),
        (&server, "--card 00:01.0", "is a bridge"),
        (
            &server,
            "--card 8086:1533",
            "at 0000:04:00.0 and 0000:04:00.1",
        ),
        (
            &server,
            "--card 04:00.0",
            "with 0000:04:00.1 (Ethernet controller), which the host drives with igb",
        ),
    ] {
        assert_says(&text(&format!("suggest {arguments}"), pc.root(), 1), why);
    }
    assert_eq!(
        json("suggest --cores 4", hybrid.root(), 1)["nix"],
        Value::Null
    );
    text("suggest --memory-mib 14336", hybrid.root(), 0);
    text("suggest --card 04:00.0 --card 04:00.1", server.root(), 0);
    text("suggest --cores 0", hybrid.root(), 2);
    assert_says(
        &text("suggest --memory-mib 1000", hybrid.root(), 2),
        "multiple of 1024",
    );
}

#[test]
fn says_what_it_does_not_know_and_what_is_amiss() {
    let pc = Pc::new("2 3");
    pc.write(&format!("{CPU}/present"), "0-3");
    pc.processor("CentaurHauls", "fpu hypervisor");
    pc.remove("proc/meminfo");
    let nix = text("suggest", pc.root(), 0);
    for words in [
        "vendor = throw",
        "cpus = \"0,2-3\";\n # UNKNOWN",
        "cpus = \"3\";",
        "no 1 GiB pages.\n pageSize = \"2M\";",
        "no invariant TSC",
        "a virtual machine",
        "CPUs 0-1 are offline",
    ] {
        assert_says(&nix, words);
    }
}

#[test]
fn a_machines_words_stay_in_comments() {
    let pc = Pc::two_sockets();
    pc.write(
        "sys/bus/pci/devices/0000:03:00.0/net/eth0\rimports = [];\n/mtu",
        "1500",
    );
    let nix = text("suggest --card 03:00.0", pc.root(), 0);
    assert_says(
        &nix,
        r"# WARNING: The host loses eth0\rimports = [];\n with",
    );
    pc.device("${x}", "1234:2200", "028000", 9, "");
    assert_says(
        &text("suggest --card 1234:2200", pc.root(), 1),
        "is unreadable",
    );
}

#[test]
fn names_each_card_and_what_the_host_loses_with_it() {
    let pc = Pc::new("0 1");
    let classes = ["030000", "0c0330", "0c0500", "0c0500", "0c8000", "020000"];
    for (slot, class) in (1..).zip(classes) {
        pc.device(
            &format!("0000:00:0{slot}.0"),
            "8086:0001",
            class,
            slot,
            "own",
        );
    }
    let timer = [("identity", "iTCO_wdt"), ("options", "0x8180")];
    pc.provide("0000:00:03.0", "watchdog/watchdog0", &timer);
    pc.provide("0000:00:01.0", "input/input1", &[("capabilities/ev", "21")]);
    pc.provide(
        "0000:00:05.0",
        "input/input2",
        &[("capabilities/ev", "120013")],
    );
    pc.provide(
        "0000:00:06.0",
        "net/eno1",
        &[("carrier", "1"), ("device", "")],
    );
    for (slot, name, warning, count) in [
        (1, "Display controller", "loses a display", 1),
        (2, "USB controller", "Any keyboard, stick or disk", 1),
        (3, "SMBus controller", "loses its watchdog", 1),
        (4, "SMBus controller", "may lose its watchdog", 1),
        (5, "Device of class 0c80", "loses its keyboard", 1),
        (6, "Ethernet controller", "every port that has a link", 2),
    ] {
        let nix = text(&format!("suggest --card 00:0{slot}.0"), pc.root(), 0);
        assert_says(&nix, &format!("pci = [\n # {name}\n"));
        assert_says(&nix, warning);
        assert_eq!(nix.matches("WARNING: The ").count(), count + 1, "{nix}");
    }
}

#[test]
fn advises_more_cards_only_where_that_works() {
    let pc = Pc::new("0 1");
    pc.device("0000:00:1f.3", "8086:a348", "040300", 9, "snd_hda_intel");
    pc.device("0000:00:1f.4", "8086:a323", "0c0500", 9, "i801_smbus");
    pc.device("0000:00:1f.6", "8086:15bb", "020000", 9, "e1000e");
    let more = "--card 0000:00:1f.3 --card 0000:00:1f.4";
    let refusal = text("suggest --card 00:1f.6", pc.root(), 1);
    assert_says(
        &refusal,
        &format!("or add {more}. The host may lose its watchdog"),
    );
    text(&format!("suggest --card 00:1f.6 {more}"), pc.root(), 0);

    pc.device("0000:00:1f.7", "8086:a305", "060100", 9, "lpc_ich");
    let refusal = text("suggest --card 00:1f.6", pc.root(), 1);
    assert!(
        refusal.contains("lpc_ich") && !refusal.contains("--card"),
        "{refusal}"
    );
}

#[test]
fn refuses_a_card_for_which_the_firmware_reserves_memory() {
    let pc = Pc::two_sockets();
    for (kind, status) in [("direct-relaxable", 0), ("direct", 1)] {
        let regions = format!("0x791f0000 0x791f7fff {kind}\n0xfee00000 0xfeefffff msi");
        pc.write("sys/kernel/iommu_groups/3/reserved_regions", &regions);
        let said = text("suggest --card 03:00.0", pc.root(), status);
        assert_eq!(said.contains("RMRR"), status == 1, "{said}");
    }
}

#[test]
fn proposes_a_spare_core_for_a_cards_interrupts_and_warns_of_its_io_ports() {
    let with_card = |cores| {
        let pc = Pc::new(cores);
        pc.device("0000:03:00.0", "8086:1533", "020000", 12, "igb");
        let io_ports = "0x000000000000e000 0x000000000000e01f 0x0000000000040101";
        pc.write("sys/bus/pci/devices/0000:03:00.0/resource", io_ports);
        pc
    };
    let pc = with_card("0,4 1,5 2,6 3,7");
    let nix = text("suggest --card 0000:03:00.0", pc.root(), 0);
    assert_says(&nix, r#"# interrupts = { cpus = "2"; isolate = true; };"#);
    assert_says(&nix, "# Then add 6 to machine.idleCpus.");
    assert_says(&nix, "WARNING: 0000:03:00.0 has a BAR of I/O ports");
    assert_says(
        &text("inspect", pc.root(), 0),
        "0000:03:00.0 has a BAR of I/O ports",
    );
    assert!(!text("suggest", pc.root(), 0).contains("isolate"));
    let small = with_card("0 1 2");
    assert!(!text("suggest --card 0000:03:00.0", small.root(), 0).contains("isolate"));
}

#[test]
fn an_hmi_gets_two_spare_cores_or_shares_the_hosts() {
    let with_hmi = |pc: &Pc, mib, status| {
        json(
            &format!("suggest --hmi-memory-mib {mib}"),
            pc.root(),
            status,
        )
    };
    let found = with_hmi(&Pc::new("0 1 2 3 4"), 4096, 0);
    assert_eq!(
        (&found["housekeeping"], &found["hmi"]["cpus"]),
        (&json!([0, 1]), &json!([2, 3]))
    );
    assert_says(found["nix"].as_str().unwrap(), "cpus = \"0-4\";");
    let found = with_hmi(&Pc::new("0 1 2 3"), 4096, 0);
    assert_eq!(
        (&found["housekeeping"], &found["hmi"]["cpus"]),
        (&json!([0, 1, 2]), &json!([]))
    );
    let refusal = &with_hmi(&Pc::hybrid(), 13000, 1)["refusal"];
    assert_says(
        refusal.as_str().unwrap(),
        "need 16584 MiB, and it has 16384 MiB",
    );
}
