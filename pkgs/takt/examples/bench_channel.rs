//! Round trips between two cores, through the channel and through a Unix socket.
//!
//!     checks/env cargo run --release --manifest-path pkgs/takt/Cargo.toml \
//!         --example bench_channel [MESSAGES [SOCKET_MESSAGES]]
//!
//! Exits 1 unless every message came back in order and the ring's median is 10 times lower.
//! Both ends spin, so on busy cores it takes minutes.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use takt::channel::layout::GUEST;
use takt::channel::memory::Memory;
use takt::channel::ring::End;
use takt::channel::server::Server;
use takt::channel::{Error, Geometry, Link};

const MESSAGE_BYTES: usize = 56;
const REQUIRED_RATIO: f64 = 10.0;
/// A message that takes this long counts as lost.
const PATIENCE: Duration = Duration::from_secs(10);

type Message = [u8; MESSAGE_BYTES];

fn message(number: u64) -> Message {
    std::array::from_fn(|index| number.to_le_bytes()[index % 8])
}

fn pin(cpu: usize) -> Result<()> {
    let mut cpus = CpuSet::new();
    cpus.set(cpu);
    Ok(sched_setaffinity(None, &cpus)?)
}

/// Repeats `attempt` until it has a result. It seldom reads the clock, which would slow the loop.
fn spin<T>(mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let mut since = None;
    loop {
        for _ in 0..1 << 16 {
            if let Some(result) = attempt()? {
                return Ok(result);
            }
        }
        let waited = since.get_or_insert_with(Instant::now).elapsed();
        ensure!(waited < PATIENCE, "a message was lost");
    }
}

fn unless_full(sent: Result<(), Error>) -> Result<Option<()>> {
    match sent {
        Err(Error::Full) => Ok(None),
        other => Ok(Some(other?)),
    }
}

/// Prints the figures, and returns the median in nanoseconds.
fn time_each(name: &str, count: u64, mut trip: impl FnMut(&Message) -> Result<()>) -> Result<u32> {
    let mut times_ns = Vec::with_capacity(count as usize);
    for number in 0..count {
        let (message, started) = (message(number), Instant::now());
        trip(&message).with_context(|| format!("{name}, message {number}"))?;
        times_ns.push(u32::try_from(started.elapsed().as_nanos()).unwrap_or(u32::MAX));
    }
    times_ns.sort_unstable();
    let at = |share: f64| times_ns[((count - 1) as f64 * share) as usize];
    let (least, median, high) = (at(0.0), at(0.5), at(0.99));
    println!("{name:<7}{count:>9} round trips: min {least} ns, median {median} ns, 99% {high} ns");
    Ok(median)
}

/// With both rings as full as they get, which one message at a time never shows.
fn stream(link: &mut Link, count: u64) -> Result<()> {
    let (mut sent, started) = (0, Instant::now());
    for number in 0..count {
        spin(|| {
            while sent < count && unless_full(link.send(&message(sent)))?.is_some() {
                sent += 1;
            }
            came_back(link, &message(number))
        })?;
    }
    let millions = count as f64 / started.elapsed().as_secs_f64() / 1e6;
    println!("ring   {count:>9} streamed there and back: {millions:.1} million a second");
    Ok(())
}

fn came_back(link: &mut Link, expected: &Message) -> Result<Option<()>> {
    let Some(found) = link.receive()? else {
        return Ok(None);
    };
    ensure!(found == expected, "a message was lost or reordered");
    Ok(Some(()))
}

fn through_the_ring(count: u64, far_cpu: usize) -> Result<u32> {
    let (folder, geometry) = (tempfile::tempdir()?, Geometry::new(256, 252)?);
    let server = Server::start(folder.path(), geometry)?;
    let mut link = Link::connect(&server.socket())?;
    let file = (File::options().read(true).write(true)).open(server.memory_path())?;
    let mut far = End::open(Memory::map(file, geometry.memory_bytes())?, geometry, GUEST);
    let streamed = count.div_ceil(10);
    let echo = thread::spawn(move || {
        pin(far_cpu)?;
        let mut buffer = [0; MESSAGE_BYTES];
        (0..count + streamed).try_for_each(|_| {
            let length = spin(|| Ok(far.receive(&mut buffer)?.map(<[u8]>::len)))?;
            spin(|| unless_full(far.send(&buffer[..length])))
        })
    });
    let median_ns = time_each("ring", count, |message| {
        link.send(message)?;
        spin(|| came_back(&mut link, message))
    })?;
    stream(&mut link, streamed)?;
    echo.join().expect("the echo does not panic")?;
    ensure!(link.receive()?.is_none(), "a message came twice");
    Ok(median_ns)
}

fn through_a_socket(count: u64, far_cpu: usize) -> Result<u32> {
    let (mut near, mut far) = UnixStream::pair()?;
    thread::spawn(move || {
        pin(far_cpu)?;
        let mut buffer = [0; MESSAGE_BYTES];
        while far.read_exact(&mut buffer).is_ok() {
            far.write_all(&buffer)?;
        }
        anyhow::Ok(())
    });
    time_each("socket", count, |message| {
        let mut found = [0; MESSAGE_BYTES];
        near.write_all(message)?;
        near.read_exact(&mut found)?;
        ensure!(found == *message, "a message was lost or reordered");
        Ok(())
    })
}

fn main() -> Result<ExitCode> {
    let count = |position, default| match std::env::args().nth(position) {
        Some(word) => (word.parse().ok().filter(|&it| it > 0)).context("a count is from 1 up"),
        None => Ok(default),
    };
    let (ring_count, socket_count) = (count(1, 10_000_000)?, count(2, 500_000)?);
    let allowed = sched_getaffinity(None)?;
    let mut cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
    let (near_cpu, far_cpu) = (cpus.next().zip(cpus.next())).context("this needs two CPUs")?;
    println!("{MESSAGE_BYTES} bytes between CPUs {near_cpu} and {far_cpu}; taskset chooses others");
    pin(near_cpu)?;

    let ring_ns = through_the_ring(ring_count, far_cpu)?;
    let ratio = f64::from(through_a_socket(socket_count, far_cpu)?) / f64::from(ring_ns);
    println!("None lost or reordered. The ring's median is {ratio:.1} times lower.");
    Ok(ExitCode::from(u8::from(ratio < REQUIRED_RATIO)))
}
