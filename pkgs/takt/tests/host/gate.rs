//! The gate's checks and its history. Its decisions are tested in src/gate/tests/.

use std::time::Duration;

use assert_cmd::Command;
use serde_json::Value;
use takt::gate::checks::run_check;
use takt_sys::network::reachable_interfaces;

use crate::plant::Plant;

const TRIAL: &str = include_str!("../fixtures/trial-v1.json");

#[test]
fn history_shows_a_stored_trial_whole_beside_a_damaged_one() {
    let plant = Plant::tuned();
    plant.write("var/lib/takt/trials/000001.json", &TRIAL[..90]);
    plant.write("var/lib/takt/trials/000002.json", TRIAL);
    let mut command = Command::new(env!("CARGO_BIN_EXE_takt"));
    let output = command
        .args(["history", "--json", "--root"])
        .arg(plant.path(""))
        .assert()
        .code(1);
    let history: Value = serde_json::from_slice(&output.get_output().stdout).unwrap();

    let mut stored: Value = serde_json::from_str(TRIAL).unwrap();
    stored
        .as_object_mut()
        .unwrap()
        .retain(|key, _| key != "format" && key != "version");
    assert_eq!(history["trials"], Value::from([stored]));
    assert!(history["unreadable"][0].to_string().contains("000001.json"));
}

#[test]
fn a_check_that_fails_is_quoted_and_one_that_hangs_is_ended() {
    let check = |script: &str, timeout| {
        let outcome = run_check(&["sh", "-c", script].map(String::from), timeout);
        outcome.err().map(|error| error.to_string())
    };
    let patient = Duration::from_secs(600);
    assert_eq!(check("true", patient), None);
    assert_eq!(
        check("echo a; echo no route >&2; exit 3", patient).unwrap(),
        "no route (exit status: 3)"
    );
    assert!(
        check("sleep 600", Duration::ZERO)
            .unwrap()
            .contains("did not end")
    );
}

#[test]
fn the_network_is_up_only_with_an_address_and_a_real_link() {
    let plant = Plant::tuned();
    let route = |name: &str, destination: &str| {
        format!("{name}\t{destination}\t00000000\t0001\t0\t0\t0\t00FFFFFF\t0\t0\t0")
    };
    let routes = [
        "Iface Destination Gateway".to_owned(),
        route("unplugged", "0001A8C0"),
        route("nodhcp", "0000FEA9"),
        route("nodhcp", "00000000"),
        route("guestbr", "0002A8C0"),
        route("br0", "0003A8C0"),
    ];
    plant.write("proc/net/route", &routes.join("\n"));
    plant.write(
        "proc/net/if_inet6",
        "fe80 02 40 20 80 nodhcp\n2001 03 40 00 80 six",
    );
    for name in ["unplugged", "nodhcp", "port", "six"] {
        plant.write(&format!("sys/class/net/{name}/device"), "");
    }
    for name in ["nodhcp", "port", "six", "guestbr", "br0", "tap0"] {
        plant.write(&format!("sys/class/net/{name}/carrier"), "1");
    }
    plant.write("sys/class/net/unplugged/carrier", "0");
    plant.write("sys/class/net/guestbr/lower_tap0", "");
    plant.write("sys/class/net/br0/lower_port", "");
    assert_eq!(
        reachable_interfaces(&plant.machine()).unwrap(),
        ["br0", "six"]
    );
}
