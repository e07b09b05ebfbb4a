//! `takt tour`: its way through the boots, and what it makes of the visits.

mod agent;
mod boots;
mod results;

use takt::model::load::Load;
use takt::model::tour::Settings;

fn settings() -> Settings {
    Settings {
        guest: "plc".into(),
        duration_s: 10,
        period_us: 1000,
        loads: vec![Load::Cpu],
        patience_s: 60,
        bus: false,
    }
}
