//! The model of AWS's "Exponential Backoff and Jitter", on the core's [`Backoff`].
//!
//! All clients start together. Each must update one versioned record once, by a read and then a
//! write that fails if the version has moved.

use std::f64::consts::TAU;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use retrywise_core::{Backoff, Jitter};
use serde::Serialize;

use super::agenda::Agenda;
use super::setup::check_count;
use super::{Generator, SetupError};

const RUNS: u32 = 100;
/// The work grows with the square of the clients.
const MAX_CLIENTS: u32 = 1000;
const BASE: Duration = Duration::from_millis(5);
const CAP: Duration = Duration::from_secs(2);
const LEG_MEAN_SECONDS: f64 = 0.010;
const LEG_DEVIATION_SECONDS: f64 = 0.002;

const POLICIES: [(&str, Backoff); 5] = [
    ("no-backoff", Backoff::new(Duration::ZERO, Duration::ZERO, Jitter::None)),
    ("no-jitter", Backoff::new(BASE, CAP, Jitter::None)),
    ("equal", Backoff::new(BASE, CAP, Jitter::Equal)),
    ("full", Backoff::new(BASE, CAP, Jitter::Full)),
    ("decorrelated", Backoff::new(BASE, CAP, Jitter::Decorrelated)),
];

/// One kind of backoff, as the mean of 100 runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Contention {
    /// Its name.
    pub policy: &'static str,
    /// The writes of all clients together.
    pub tries: f64,
    /// Until the last client knew that it had succeeded.
    pub seconds: f64,
}

/// Has this many clients contend for one record, under each kind of backoff.
pub fn contention(clients: u32, seed: u64) -> Result<Vec<Contention>, SetupError> {
    check_count("clients", clients, MAX_CLIENTS)?;
    let mean = |(policy, backoff)| {
        let mut rng = Generator::seed_from_u64(seed);
        let runs = (0..RUNS).map(|_| contend(clients, &backoff, &mut rng));
        let (writes, time) = runs.fold((0, Duration::ZERO), |a, b| (a.0 + b.0, a.1 + b.1));
        let tries = f64::from(writes) / f64::from(RUNS);
        Contention { policy, tries, seconds: (time / RUNS).as_micros() as f64 / 1e6 }
    };
    Ok(POLICIES.map(mean).to_vec())
}

#[derive(Clone, Copy, Default)]
struct Client {
    failures: u32,
    last_wait: Option<Duration>,
}

/// What reaches the record.
enum Message {
    Read,
    Write { version: u32 },
}

/// One run's writes and time.
fn contend(clients: u32, backoff: &Backoff, rng: &mut Generator) -> (u32, Duration) {
    let mut agenda = Agenda::new();
    for _ in 0..clients {
        agenda.after(leg(rng), (Client::default(), Message::Read));
    }
    let (mut current, mut writes, mut end) = (0, 0, Duration::ZERO);
    while let Some((client, message)) = agenda.advance() {
        let reply = leg(rng);
        let Message::Write { version } = message else {
            agenda.after(reply + leg(rng), (client, Message::Write { version: current }));
            continue;
        };
        writes += 1;
        if version == current {
            current += 1;
            end = end.max(agenda.elapsed() + reply);
        } else {
            let failures = client.failures + 1;
            let wait = backoff.wait(failures, client.last_wait, rng);
            let client = Client { failures, last_wait: Some(wait) };
            agenda.after(reply + wait + leg(rng), (client, Message::Read));
        }
    }
    (writes, end)
}

/// One way over the network: the size of a normal draw, made by the Box-Muller transform.
fn leg(rng: &mut Generator) -> Duration {
    let (radius, turn): (f64, f64) = rng.random();
    let normal = (-2.0 * (1.0 - radius).ln()).sqrt() * (TAU * turn).cos();
    Duration::from_secs_f64((LEG_MEAN_SECONDS + LEG_DEVIATION_SECONDS * normal).abs())
}
