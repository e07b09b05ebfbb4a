//! The few commands that takt sends to QEMU's monitor.

use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::wire::Wire;

/// QEMU answers only once it has allocated, cleared and locked the guest's memory.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Qmp {
    wire: Wire,
    timeout: Duration,
    /// From the kernel, so that QEMU cannot misstate it.
    pub pid: u32,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Vcpu {
    pub cpu_index: usize,
    pub thread_id: u32,
    #[serde(default)]
    qom_path: String,
}

impl Qmp {
    pub fn greet(stream: UnixStream) -> Result<Self> {
        Self::greet_within(stream, ANSWER_TIMEOUT)
    }

    /// `timeout` is for each answer.
    pub fn greet_within(stream: UnixStream, timeout: Duration) -> Result<Self> {
        let peer = rustix::net::sockopt::socket_peercred(&stream)?;
        let mut qmp = Self {
            wire: Wire::new(stream)?,
            timeout,
            pid: peer.pid.as_raw_nonzero().get().try_into()?,
        };
        qmp.wire
            .receive::<Value>(timeout)
            .context("QEMU did not start; its own message is in the lines above")?;
        qmp.execute("qmp_capabilities")?;
        Ok(qmp)
    }

    pub fn dial(socket: &Path) -> Result<UnixStream> {
        UnixStream::connect(socket)
            .with_context(|| format!("QEMU does not listen on {}", socket.display()))
    }

    pub fn execute(&mut self, command: &str) -> Result<Value> {
        self.execute_with(command, json!({}))
    }

    pub fn execute_with(&mut self, command: &str, arguments: Value) -> Result<Value> {
        self.wire
            .send(&json!({ "execute": command, "arguments": arguments }))?;
        let started = Instant::now();
        // Events may come before the answer.
        while let Some(left) = self.timeout.checked_sub(started.elapsed()) {
            let message: Value = (self.wire.receive(left))
                .with_context(|| format!("QEMU did not answer {command}"))?;
            if let Some(value) = message.get("return") {
                return Ok(value.clone());
            }
            if let Some(error) = message.get("error") {
                bail!("QEMU refused {command}: {}", error["desc"]);
            }
        }
        bail!("QEMU sent only events after {command}")
    }

    /// Whether QEMU has announced `event` since the last call. Does not wait for it.
    pub fn has_announced(&mut self, event: &str) -> Result<bool> {
        const MAX_EVENTS: usize = 100;
        for _ in 0..MAX_EVENTS {
            match self.wire.poll::<Value>(Duration::from_millis(1))? {
                Some(message) if message["event"] == event => return Ok(true),
                Some(_) => {}
                None => break,
            }
        }
        Ok(false)
    }

    pub fn uses_kvm(&mut self) -> Result<bool> {
        Ok(self.execute("query-kvm")?["enabled"] == true)
    }

    /// In the order of their indices.
    pub fn vcpus(&mut self) -> Result<Vec<Vcpu>> {
        let mut vcpus: Vec<Vcpu> = serde_json::from_value(self.execute("query-cpus-fast")?)?;
        vcpus.sort_by_key(|vcpu| vcpu.cpu_index);
        Ok(vcpus)
    }

    /// How often each vCPU has left its guest, in the same order.
    pub fn exits(&mut self) -> Result<Vec<u64>> {
        let wanted =
            json!({"target": "vcpu", "providers": [{"provider": "kvm", "names": ["exits"]}]});
        let all = self.execute_with("query-stats", wanted)?;
        let exits_of = |vcpu: &Vcpu| {
            let own = (all.as_array()?.iter()).find(|it| it["qom-path"] == *vcpu.qom_path)?;
            own["stats"][0]["value"].as_u64()
        };
        let each: Option<_> = self.vcpus()?.iter().map(exits_of).collect();
        each.context("QEMU does not count exits")
    }
}
