//! An API may report a site's rate limit as a free block. In bulk work, a blocked call waits here
//! until the gate has found out which it was.

use super::{Call, Phase};
use crate::admission::{BlockRuling, Records};
use crate::types::{Action, Hold, Reason, Time};

/// Whether a call takes its last free block for a real block or for a rate limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum BlockDoubt {
    None,
    /// The call has waited since this time for the gate's ruling on the host's blocks.
    Since(Time),
    /// The call's next try is the test that decides the ruling.
    Testing,
    /// The try being settled was blocked, and this host's blocks are known to be a rate limit.
    Pace,
}

impl Call {
    pub(super) fn doubts_blocks(&self) -> bool {
        let (options, tuning) = (&self.options, self.tuning());
        options.patience.is_some()
            && options.retries > 0
            && !options.is_blocked
            && tuning.learns_a_rate()
            && tuning.pause
            && self.is_repeatable()
    }

    /// The action to take instead of asking the gate, while the last block is in doubt.
    pub(super) fn await_a_ruling(
        &mut self,
        records: &mut Records<'_>,
        now: Time,
    ) -> Option<Action> {
        let (BlockDoubt::Since(since), Phase::Waiting { .. }) = (self.block, self.phase) else {
            return None;
        };
        match records.rule_on_a_block(&self.ask(), since, now) {
            BlockRuling::Wait(wait) => Some(Action::Wait(Hold::backoff(wait))),
            BlockRuling::Stands => Some(self.stop(Reason::Permanent)),
            BlockRuling::Resend { is_a_test } => {
                self.block = if is_a_test { BlockDoubt::Testing } else { BlockDoubt::None };
                // The gate imposed this wait, so it uses up neither a retry nor the time limit.
                (self.next_try_is_free, self.deadline) = (true, Time::NEVER);
                None
            }
        }
    }
}
