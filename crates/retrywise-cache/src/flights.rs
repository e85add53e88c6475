//! The pages that this process is fetching now, so that each is bought once.

use std::collections::BTreeMap;
use std::path::Path;
use std::process;
use std::sync::{Arc, Mutex, OnceLock};

use retrywise_core::Identity;

use crate::lock;

/// Clients that know nothing of each other may share a folder, so this is the whole process's.
static FLIGHTS: Mutex<BTreeMap<Identity, Flight>> = Mutex::new(BTreeMap::new());

/// One fetch that others wait for.
#[derive(Clone, Default)]
pub(crate) struct Flight(Arc<OnceLock<Ending>>);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    /// The fetch ran to its end, with a page or without.
    Finished,
    /// Its caller left, or put it off.
    Left,
}

impl Flight {
    pub(crate) fn ending(&self) -> Option<Ending> {
        self.0.get().copied()
    }
}

/// Held by the caller who fetches a page. Dropping it lets another.
pub(crate) struct Lead {
    id: Identity,
    flight: Flight,
}

impl Lead {
    /// The lead for a page, or the flight of the caller who has it.
    pub(crate) fn take(dir: &Path, key: Identity) -> Result<Self, Flight> {
        // A forked child must not wait for its parent's fetches.
        let id =
            key.within(dir.as_os_str().as_encoded_bytes()).within(&process::id().to_le_bytes());
        let mut flights = lock(&FLIGHTS);
        match flights.get(&id) {
            Some(flight) => Err(flight.clone()),
            None => Ok(Self { id, flight: flights.entry(id).or_default().clone() }),
        }
    }

    pub(crate) fn finish(self) {
        let _ = self.flight.0.set(Ending::Finished);
    }
}

impl Drop for Lead {
    fn drop(&mut self) {
        lock(&FLIGHTS).remove(&self.id);
        let _ = self.flight.0.set(Ending::Left);
    }
}
