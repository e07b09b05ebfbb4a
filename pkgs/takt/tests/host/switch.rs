use takt::lifecycle::control::adopt;
use takt::lifecycle::switch::{Switched, apply_live_part};
use takt::model::diff::{Diff, TakesEffect};
use takt::model::plan::{Guest, Plan, Stage};
use takt::model::trial::{GateState, Outcome};
use takt_sys::state::RunState;

use crate::plant::Plant;

fn booted(state: Outcome) -> Plant {
    let plant = Plant::tuned();
    let (machine, detail) = (plant.machine(), String::new());
    RunState::of(&machine).activate(&plant.plan).unwrap();
    RunState::of(&machine)
        .set_gate(&GateState::new(state, &detail))
        .unwrap();
    plant
}

fn changed(plan: &Plan, change: impl FnOnce(&mut Plan)) -> Plan {
    let mut next = plan.clone();
    change(&mut next);
    next
}

fn plc(plan: &mut Plan) -> &mut Guest {
    plan.guests.get_mut("plc").unwrap()
}

fn retuned(plant: &Plant, extra_sysctl: &str) -> Plan {
    changed(&plant.plan, |next| {
        next.live
            .sysctls
            .insert("vm.stat_interval".into(), "20".into());
        next.live.sysctls.insert(extra_sysctl.into(), "7".into());
        next.boot.kernel_parameters.push("nospectre_v2".into());
        plc(next).runner = "/nix/store/new-runner".into();
    })
}

fn live_values(plant: &Plant) -> [String; 2] {
    ["stat_interval", "swappiness"].map(|name| plant.read(&format!("proc/sys/vm/{name}")))
}

#[test]
fn a_switch_changes_only_the_live_part_and_a_rollback_undoes_all_of_it() {
    let plant = booted(Outcome::Kept);
    let (machine, next) = (plant.machine(), retuned(&plant, "vm.swappiness"));
    assert_eq!(apply_live_part(&machine, &next).unwrap(), Switched::Applied);
    assert_eq!(live_values(&plant), ["20", "7"]);
    assert!(
        plant.complaints().is_empty(),
        "the audit keeps to the booted plan"
    );
    let runner = machine.link_target("/var/lib/microvms/plc/current");
    assert_eq!(runner.unwrap(), plant.plan.guests["plc"].runner);

    assert_eq!(
        apply_live_part(&machine, &plant.plan).unwrap(),
        Switched::Applied
    );
    assert_eq!(live_values(&plant), ["10", "60"]);
}

#[test]
fn a_setting_that_fails_brings_the_old_values_back() {
    let plant = booted(Outcome::Kept);
    let machine = plant.machine();
    let outcome = apply_live_part(&machine, &retuned(&plant, "vm.no_such_knob")).unwrap();
    assert!(
        matches!(&outcome, Switched::Undone(faults) if faults[0].contains("vm.no_such_knob")),
        "{outcome:?}"
    );
    assert_eq!(live_values(&plant), ["10", "60"]);
    assert_eq!(
        RunState::of(&machine).active_plan().unwrap().unwrap(),
        plant.plan
    );
}

#[test]
fn an_old_fault_does_not_block_a_switch() {
    let plant = booted(Outcome::Kept);
    std::fs::remove_file(plant.path("proc/sys/kernel/timer_migration")).unwrap();
    let outcome = apply_live_part(&plant.machine(), &retuned(&plant, "vm.swappiness"));
    assert_eq!(outcome.unwrap(), Switched::Applied);
}

#[test]
fn nothing_changes_during_a_trial_or_before_takt_has_booted() {
    for (plant, expected) in [
        (booted(Outcome::OnTrial), Switched::RefusedOnTrial),
        (Plant::tuned(), Switched::NotBooted),
    ] {
        let outcome = apply_live_part(&plant.machine(), &retuned(&plant, "vm.swappiness"));
        assert_eq!(outcome.unwrap(), expected);
        assert_eq!(live_values(&plant), ["10", "60"]);
    }
}

#[test]
fn a_diff_says_what_each_change_takes() {
    use TakesEffect::{GuestRestart, Live, Reboot};
    let plan = Plant::tuned().plan;
    let cases: [(fn(&mut Plan), _, _); 6] = [
        (
            |it| it.live.poll_isolated_cpus = false,
            Live,
            "live.poll_isolated_cpus: true -> false",
        ),
        (
            |it| plc(it).latency.period_us = 250,
            Live,
            "guests.plc.latency.period_us: 100 -> 250",
        ),
        (
            |it| plc(it).vcpu_priority = 2,
            GuestRestart,
            "guests.plc.vcpu_priority: 1 -> 2",
        ),
        (
            |it| plc(it).memory_mib = 1024,
            Reboot,
            "guests.plc.memory_mib: 4096 -> 1024",
        ),
        (|it| it.guests.clear(), Reboot, "guests.plc: removed"),
        (
            |it| it.boot.kernel_parameters[0] = "a".into(),
            Reboot,
            ": -isolcpus=managed_irq,domain,4 +a",
        ),
    ];
    for (change, need, text) in cases {
        let diff = Diff::between(&plan, &changed(&plan, change)).unwrap();
        assert_eq!(diff.changes.len(), 1, "{diff}");
        assert_eq!(diff.changes[0].takes_effect, need, "{diff}");
        assert!(diff.changes[0].to_string().ends_with(text), "{diff}");
        assert_eq!(diff.needs_reboot, need == Reboot, "{diff}");
        assert_eq!(
            diff.guests_to_restart.contains("plc"),
            need == GuestRestart,
            "{diff}"
        );
    }
}

#[test]
fn a_restart_takes_a_new_guest_only_if_it_fits_what_was_booted() {
    let plant = Plant::tuned();
    let mut next = retuned(&plant, "vm.swappiness");
    let adopted = adopt(&plant.plan, &next, "plc").unwrap();
    assert_eq!(
        (&adopted.guests, &adopted.boot),
        (&next.guests, &plant.plan.boot)
    );
    plc(&mut next).memory_mib = 8192;
    let refusal = adopt(&plant.plan, &next, "plc").unwrap_err().to_string();
    assert!(
        refusal.contains("memory_mib has changed, which needs a reboot"),
        "{refusal}"
    );
}

#[test]
fn a_stage_releases_nothing_takes_no_live_change_and_cannot_be_switched_to() {
    let plant = booted(Outcome::Kept);
    let machine = plant.machine();
    let stage = changed(&plant.plan, |it| {
        (it.boot.stage, it.gate) = (Some(Stage::Host), None)
    });
    RunState::of(&machine).activate(&stage).unwrap();
    assert_ne!(
        takt::gate::state_of_boot(&machine, &stage).unwrap(),
        Outcome::Kept
    );
    let outcome = apply_live_part(&machine, &retuned(&plant, "vm.swappiness"));
    assert_eq!(outcome.unwrap(), Switched::InStage);
    assert_eq!(live_values(&plant), ["10", "60"]);

    let mut command = assert_cmd::Command::new(env!("CARGO_BIN_EXE_takt"));
    command.args(["switch", "boot", "--plan"]);
    let refusal = command
        .arg(plant.path("run/takt/plan.json"))
        .assert()
        .code(1);
    let message = String::from_utf8_lossy(&refusal.get_output().stderr);
    assert!(message.contains("must not become the default"), "{message}");
}

#[test]
fn a_live_part_that_would_starve_the_host_is_refused() {
    let plant = booted(Outcome::Kept);
    let machine = plant.machine();
    let active = changed(&plant.plan, |it| it.boot.worker_budget_us = Some(10));
    RunState::of(&machine).activate(&active).unwrap();
    let refusal = |change: fn(&mut Plan)| {
        let outcome = apply_live_part(&machine, &changed(&plant.plan, change));
        outcome.unwrap_err().to_string()
    };
    assert!(refusal(|it| it.live.sysctls.clear()).contains("budgets need"));
    let lowered = refusal(|it| {
        it.live
            .kernel_thread_priorities
            .extend([("rcuc".into(), 1)])
    });
    assert!(lowered.contains("rcuc would starve"));
}
