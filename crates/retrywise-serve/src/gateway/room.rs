//! Room for an answer, set aside before its try is sent: a page is bought only if it can be held.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use tokio::sync::Mutex;

use super::allowance::{Allowance, Share, tie};

/// What an answer is taken to need until some have come.
const FIRST_GUESS: u64 = 1 << 20;
/// The estimate jumps to the size of a larger answer, and each smaller one takes this part off it.
const DECAY: u64 = 64;

pub(super) struct Room {
    /// All that `--max-held` bounds: request bodies, answers, and the room set aside for them.
    held: Arc<Allowance>,
    /// How many answers are held or have room set aside.
    answers: Arc<Allowance>,
    estimate: AtomicU64,
    /// Those who wait for room, first come first served.
    queue: Mutex<()>,
}

/// The room of one answer, given back when dropped.
pub(super) struct Reservation {
    // First, so that it is gone when the bytes wake whoever waits.
    _answer: Share,
    bytes: Share,
}

impl Room {
    pub(super) fn new(held: Arc<Allowance>) -> Self {
        let answers = Allowance::new(u64::MAX);
        Self { held, answers, estimate: FIRST_GUESS.into(), queue: Mutex::default() }
    }

    /// Room for one answer, if there is some and no one waits for it.
    pub(super) fn try_reserve(&self) -> Option<Reservation> {
        // The lock is only looked at: held, it would turn away a thread that has room as well.
        drop(self.queue.try_lock().ok()?);
        self.take()
    }

    /// Waits for room for one answer. Safe to cancel.
    pub(super) async fn reserve(&self) -> Reservation {
        let _first = self.queue.lock().await;
        loop {
            let freed = self.held.freed();
            if let Some(reservation) = self.take() {
                return reservation;
            }
            freed.await;
        }
    }

    /// Counts an answer, in place of its reservation, until its last clone is dropped. It may be
    /// paid for, so it may overdraw.
    pub(super) fn hold(&self, body: Bytes, reservation: Option<Reservation>) -> Bytes {
        let size = body.len() as u64;
        let follow = |estimate: u64| Some(size.max(estimate - estimate / DECAY));
        let _ = self.estimate.fetch_update(Relaxed, Relaxed, follow);
        let mut reservation = reservation.unwrap_or_else(|| self.reservation(self.held.force(0)));
        reservation.bytes.resize(size);
        tie(body, reservation)
    }

    fn take(&self) -> Option<Reservation> {
        // One answer may always be on its way. Otherwise pages over the limit, or the bodies of
        // the waiting requests, would stop everything for good.
        let what_is_left = || (self.answers.used() == 0).then(|| self.held.force(self.held.left()));
        let bytes = self.held.take(self.estimate.load(Relaxed)).or_else(what_is_left)?;
        Some(self.reservation(bytes))
    }

    fn reservation(&self, bytes: Share) -> Reservation {
        Reservation { _answer: self.answers.force(1), bytes }
    }
}
