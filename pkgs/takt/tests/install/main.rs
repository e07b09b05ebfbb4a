//! What the installer decides. The scenario `install` holds what it does to real disks.

mod backup;
mod data;
mod forecast;
mod live;
#[allow(dead_code)]
#[path = "../host/plant.rs"]
mod plant;
mod proposals;

use std::fs;
use std::path::Path;

use takt::install::payload::Payload;

fn fixture(name: &str) -> String {
    format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn payload() -> Payload {
    Payload::read(Path::new(&fixture("installer-v1.json"))).unwrap()
}

fn write(root: &Path, path: &str, content: &str) {
    fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
    fs::write(root.join(path), content).unwrap();
}

#[test]
fn without_a_payload_it_says_which_image_to_boot() {
    let mut takt = assert_cmd::Command::new(env!("CARGO_BIN_EXE_takt"));
    let done = takt.args(["install", "--payload", "/absent.json"]).assert();
    let said = String::from_utf8_lossy(&done.code(2).get_output().stderr).into_owned();
    assert!(said.contains("takt.installer.flake"), "{said}");
}
