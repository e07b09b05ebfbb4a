//! The console's relay, and the stand-in for the agent, against guests made of shell scripts.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use takt::guest::client;
use takt::guest::console::log::{self, Log};
use takt::guest::console::{self, Role, relay};
use takt::model::guest::Login;
use takt::model::plan::{Guest, Plan};
use takt::model::run::{Method, Tool};
use takt_agent::protocol::{Reply, Request};
use takt_sys::wait;
use takt_sys::wire::Wire;
use tempfile::TempDir;

use crate::plant::PLAN;

const MAX_LOG_BYTES: u64 = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(120);
const GETTY: &str = r#"read knock; printf 'plc login: '; read user; printf 'Password: '; read -r word
    [ "$user:$word" = 'root:two words' ] || { printf '\nLogin incorrect\nplc login: '; exec cat; }
    while printf '\033[1m#\033[0m '; read -r line; do echo "$line"; eval "$line"; done"#;

struct FakeGuest {
    folder: TempDir,
    guest: Guest,
    shell: Child,
    relay: Option<JoinHandle<()>>,
}

impl FakeGuest {
    fn running(script: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut guest = Plan::from_json(PLAN).unwrap().guests["plc"].clone();
        guest.qmp_socket = folder.path().join("qmp");
        guest.console_login = Some(Login {
            user: "root".into(),
            password_file: Some(folder.path().join("password")),
        });
        fs::write(folder.path().join("password"), "\u{feff}two words\r\n").unwrap();

        let path = format!(
            "{}:{}",
            folder.path().display(),
            std::env::var("PATH").unwrap()
        );
        let mut shell = Command::new("sh");
        shell
            .args(["-c", script])
            .env("PATH", path)
            .current_dir(&folder);
        let mut shell = shell
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (keys, to_guest) = io::pipe().unwrap();
        let mut terminal = shell.stdin.take().unwrap();
        thread::spawn(move || {
            for key in io::BufReader::new(keys).bytes().map(Result::unwrap) {
                let _ = terminal.write_all(&[if key == b'\r' { b'\n' } else { key }]);
            }
        });

        let from_guest = File::from(OwnedFd::from(shell.stdout.take().unwrap()));
        let journal = File::create(folder.path().join("journal")).unwrap();
        let (log, its_guest) = (
            Log::new(&folder.path().join(log::CONSOLE), MAX_LOG_BYTES, journal),
            guest.clone(),
        );
        let relay = thread::spawn(move || {
            relay::relay(&its_guest, from_guest, OwnedFd::from(to_guest).into(), log).unwrap();
        });
        let pause = Duration::from_millis(10);
        wait::retry(TIMEOUT, pause, || console::connect(&guest, Role::Watcher)).unwrap();
        Self {
            folder,
            guest,
            shell,
            relay: Some(relay),
        }
    }

    fn with_program(self, name: &str, script: &str) -> Self {
        // Through another process: a file that this one holds open could not be run.
        let path = self.folder.path().join(name);
        let mut writer = Command::new("sh");
        writer.args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" > "$0""#]);
        assert!(writer.arg(&path).arg(script).status().unwrap().success());
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    fn status_error(&self) -> String {
        format!("{:#}", client::status(&self.guest).unwrap_err())
    }

    fn bench(&self, vcpus: u32) -> Wire {
        let method = Method {
            tool: Tool::Latency,
            duration_s: 600,
            period_us: 100,
            priority: 99,
            output: None,
        };
        client::call(&self.guest, &Request::Bench { method, vcpus }).unwrap()
    }

    /// The log and the journal, once the guest has ended.
    fn kept(&mut self) -> (String, String) {
        self.relay.take().unwrap().join().unwrap();
        let journal = fs::read_to_string(self.folder.path().join("journal")).unwrap();
        (
            log::read(&self.folder.path().join(log::CONSOLE)).unwrap(),
            journal,
        )
    }
}

impl Drop for FakeGuest {
    fn drop(&mut self) {
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}

#[test]
fn a_status_is_read_through_a_login_and_among_kernel_messages() {
    let grep = r#"case $1 in
        -sH) echo '/proc/xenomai/version:3.2.2'; echo '[ 5.1] noise: 1'; echo '/proc/cmdline:idle=poll';;
        -Ho) echo /proc/cpuinfo:nonstop_tsc;;
        esac
        printf '0000:00:03.0/uevent:DRIVER=varan\n0000:00:03.0/uevent:PCI_ID=5112:22AB\n'"#;
    let fake = FakeGuest::running(GETTY).with_program("grep", grep);
    let fake = fake.with_program("corectl", "echo stopped");
    for _ in ["a login", "a shell that is still there"] {
        let status = client::status(&fake.guest).unwrap();
        assert_eq!(status.cobalt_version.as_deref(), Some("3.2.2"));
        assert_eq!(status.cobalt_state.as_deref(), Some("stopped"));
        assert!(status.invariant_tsc && status.tuning.idle_polls == Some(true));
        let card = &status.pci[0];
        assert_eq!(
            (&*card.id, card.driver.as_deref()),
            ("5112:22ab", Some("varan"))
        );
    }
}

#[test]
fn a_login_that_fails_names_its_remedy() {
    let fake = FakeGuest::running(GETTY);
    fs::write(fake.folder.path().join("password"), "wrong").unwrap();
    assert!(fake.status_error().contains("refused the login of root"));

    let mut fake = FakeGuest::running(GETTY);
    fake.guest.console_login.as_mut().unwrap().password_file = None;
    assert!(fake.status_error().contains("image.login.passwordFile"));
}

#[test]
fn no_command_is_typed_into_what_is_no_shell() {
    let menu = "while read -r line; do echo \"$line\" >> typed; printf 'move axis> '; done";
    let fake = FakeGuest::running(menu);
    assert!(fake.status_error().contains("no login and no prompt"));
    let typed = fs::read_to_string(fake.folder.path().join("typed")).unwrap();
    assert!(typed.lines().all(|line| line == "\x15"), "{typed:?}");
}

#[test]
fn a_status_that_never_ends_is_cut_off() {
    let flood = "i=0; while [ $i -lt 3000 ]; do i=$((i+1)); echo $i:$PATH; done";
    let fake = FakeGuest::running(GETTY).with_program("grep", flood);
    assert!(fake.status_error().contains("does not end"));
}

#[test]
fn tools_run_on_each_vcpu_and_give_their_summary_when_stopped() {
    let latency = r#"trap 'printf "RTS|%s" "$*"; exit 0' TERM; printf '%s\n' 'RTD|  1.0| a\b'
        i=0; while [ $i -lt 600 ]; do i=$((i+1)); sleep 0.1; done"#;
    let fake = FakeGuest::running(GETTY).with_program("latency", latency);
    let mut wire = fake.bench(2);
    let (mut outputs, mut exits) = ([String::new(), String::new()], 0);
    while exits < 2 {
        match wire.receive(TIMEOUT).unwrap() {
            Reply::Stdout { vcpu, text } => outputs[vcpu as usize] += &text,
            Reply::Exited { code: Some(0), .. } => exits += 1,
            other => panic!("{other:?}"),
        }
        if outputs.iter().all(|it| !it.is_empty()) {
            wire.hang_up();
        }
    }
    for (vcpu, output) in outputs.iter().enumerate() {
        assert!(output.starts_with("RTD|  1.0| a\\b\nRTS|"), "{output}");
        assert!(output.contains(&format!(" -c {vcpu} ")), "{output}");
    }
}

#[test]
fn a_line_that_the_kernel_breaks_or_the_console_loses_ends_the_run() {
    for damage in [r"s/9\(99.0\)/9[ 7.2] eth0: link up\n\1/", "/999.0/d"] {
        let shell = format!(
            "while printf '# '; read -r line; do case $line in \
             *'&') eval \"${{line%&}}\" | sed '{damage}';; *) eval \"$line\" 2>/dev/null;; esac; done"
        );
        let fake = FakeGuest::running(&shell).with_program("latency", "echo 'RTD|999.0'; echo RTS");
        let reply = fake.bench(1).receive(TIMEOUT).unwrap();
        let Reply::Refused { reason } = reply else {
            panic!("{reply:?}")
        };
        assert!(reason.contains("lost or broken"), "{reason}");
    }
}

#[test]
fn one_types_and_the_others_only_watch() {
    let mut fake = FakeGuest::running("read -r line; echo \"got $line\"");
    let mut typist = console::connect(&fake.guest, Role::Typist).unwrap();
    let mut watcher = console::connect(&fake.guest, Role::Watcher).unwrap();
    watcher.write_all(b"watcher\r").unwrap();
    assert!(fake.status_error().contains("the console is taken"));
    typist.write_all(b"typist\r").unwrap();
    assert_eq!(io::read_to_string(watcher).unwrap(), "got typist\n");
    let (log, journal) = fake.kept();
    assert!(log.ends_with("Z got typist\n"), "{log}");
    assert_eq!(journal, "| got typist\n");
}

#[test]
fn a_flood_is_bounded_and_a_stalled_watcher_holds_nobody_up() {
    let flood = r#"read go; yes "$(printf '<0>\033]0;title\007%0900d' 0)" | head -c 4000000"#;
    let mut fake = FakeGuest::running(flood);
    let _stalled = console::connect(&fake.guest, Role::Watcher).unwrap();
    let mut typist = console::connect(&fake.guest, Role::Typist).unwrap();
    typist.write_all(b"go\r").unwrap();
    let (log, journal) = fake.kept();
    assert!((MAX_LOG_BYTES / 2..=MAX_LOG_BYTES).contains(&(log.len() as u64)));
    assert!(log.contains("the guest floods"));
    assert!(journal.len() < 1 << 20 && journal.contains("the guest says much"));
    assert!(!journal.contains('\x1b') && !journal.contains("\n<0>"));
}
