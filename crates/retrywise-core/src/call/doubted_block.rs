//! A call whose free block may be the site's rate limit. Only bulk work has such doubts.

use super::{Call, Phase};
use crate::admission::{Records, Ruling};
use crate::types::{Action, Hold, Reason, Time};

/// What a call makes of its last try, if that was a free block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum BlockDoubt {
    None,
    /// It has waited since then to hear what the host's blocks are.
    Since(Time),
    /// Its next try finds that out.
    Testing,
    /// The try being settled was blocked, and the host's blocks are known to pass.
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

    /// The step to take instead of asking the gate, while the last block is in doubt.
    pub(super) fn await_a_ruling(
        &mut self,
        records: &mut Records<'_>,
        now: Time,
    ) -> Option<Action> {
        let (BlockDoubt::Since(since), Phase::Waiting { .. }) = (self.block, self.phase) else {
            return None;
        };
        match records.rule_on_a_block(&self.ask(), since, now) {
            Ruling::Wait(wait) => Some(Action::Wait(Hold::backoff(wait))),
            Ruling::Stands => Some(self.stop(Reason::Permanent)),
            Ruling::Resend { is_a_test } => {
                self.block = if is_a_test { BlockDoubt::Testing } else { BlockDoubt::None };
                // The wait was not the call's own doing, so it costs neither a retry nor time.
                (self.is_owed_a_try, self.deadline) = (true, Time::NEVER);
                None
            }
        }
    }
}
