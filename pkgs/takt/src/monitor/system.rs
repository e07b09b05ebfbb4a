//! Metrics of the generations and the gate. None comes from an EFI variable: reading one
//! calls the firmware, which can stop every CPU.

use anyhow::{Result, ensure};
use takt_model::finding::Status;
use takt_model::plan::Plan;
use takt_model::trial::Outcome;
use takt_sys::history::History;
use takt_sys::state::RunState;
use takt_sys::{Machine, cpuinfo, nixos};

use super::exposition::{Exposition, Metric, metric};
use crate::audit::disks;
use crate::gate;

const INFO: Metric = metric(
    "system_info",
    "The booted system, or its last program update.",
);
const STAGED: Metric = metric(
    "system_staged",
    "Whether the system profile names another system than the booted one.",
);
const EMULATED: Metric = metric(
    "emulated",
    "Whether the host is itself a virtual machine, so that no time here is a latency result.",
);
const GATE: Metric = metric("gate_state", "Where the gate stands in this boot.");
const ROLLED_BACK: Metric = metric(
    "gate_rolled_back",
    "Whether the last update ended in going back to an earlier system.",
);
const PROBATION: Metric = metric(
    "gate_probation",
    "Whether control services run on a system that is not kept yet.",
);
const OTHER_MACHINE: Metric = metric(
    "gate_other_machine",
    "Whether the system runs untried, as only another board, processor or firmware kept it.",
);
const WAY_BACK: Metric = metric(
    "gate_way_back",
    "Whether a failed trial would go back to a whole copy of the last kept system.",
);

pub(crate) fn generations(out: &mut Exposition, machine: &Machine, plan: &Plan) -> Result<()> {
    out.add_flag(EMULATED, &[], cpuinfo::is_emulated(machine)?);
    let booted = nixos::in_service(machine)?;
    let number = booted.number.map(|it| it.to_string()).unwrap_or_default();
    let stage = plan.boot.stage.map(|it| it.to_string()).unwrap_or_default();
    let labels = [
        ("system", &*booted.system.to_string_lossy()),
        ("generation", &number),
        ("stage", &stage),
        ("version", env!("CARGO_PKG_VERSION")),
    ];
    out.add(INFO, &labels, 1.0);
    let is_staged = nixos::profile(machine).is_some_and(|it| it.system != booted.system);
    out.add_flag(STAGED, &[], is_staged);
    Ok(())
}

pub(super) fn gate(out: &mut Exposition, machine: &Machine, plan: &Plan) -> Result<()> {
    let gate = RunState::of(machine).gate()?;
    // A gate that has not started has kept nothing.
    let state = (plan.gate.as_ref()).map(|_| gate.as_ref().map_or(Outcome::OnTrial, |it| it.state));
    if let Some(gate) = gate {
        out.add_flag(PROBATION, &[], gate.probation);
        out.add_flag(OTHER_MACHINE, &[], gate.other_machine.is_some());
    }
    for (outcome, word) in [
        (None, "off"),
        (Some(Outcome::OnTrial), "on_trial"),
        (Some(Outcome::Kept), "kept"),
        (Some(Outcome::Rejected), "rejected"),
        (Some(Outcome::Interrupted), "interrupted"),
    ] {
        out.add_flag(GATE, &[("state", word)], state == outcome);
    }
    if let Some(finding) = disks::way_back(machine, plan) {
        out.add_flag(WAY_BACK, &[], finding.status == Status::Pass);
    }
    out.add_flag(
        ROLLED_BACK,
        &[],
        gate::rolled_back(machine, plan)?.is_some(),
    );
    let damage = History::read(machine).damage;
    ensure!(damage.is_empty(), "{}", damage.join("; "));
    Ok(())
}
