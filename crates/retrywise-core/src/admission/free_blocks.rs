//! Tells a site's rate limit from a block, where an API reports both as the same free refusal.
//!
//! In bulk work, the blocked calls of a host that gives pages wait a little. If many gather, the
//! host is held while a few of them go again, slowly. If those succeed, the cause was our pace, and
//! from then on the host's blocks count as 429s.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Ask, GateBlock, Permit, Probe, Records};
use crate::types::{Cause, Time, Verdict};

/// This many blocks start a test.
const BLOCKS_TO_TEST: u32 = 20;
/// After a test has found the blocks to be real, this many more start the count again.
const BLOCKS_TO_RETEST: u32 = 500;
/// The blocks are a rate limit if this many test calls succeed.
const SUCCESSES: u8 = 2;
/// The blocks are real if this many test calls fail while other URLs give pages.
const FAILURES: u8 = 3;
/// A run of this many blocks may be a limit that has closed for a while.
const UNBROKEN: u32 = 10;
/// The gap before the first two calls go again. It then doubles with each failure.
const FIRST_GAP: Duration = Duration::from_secs(1);
/// The longest test. It is long enough for a per-minute limit to reset.
const LONGEST_TEST: Duration = Duration::from_secs(62);
/// After this long with no try on the host, no more blocks are expected, and waiting calls give up.
const QUIET: Duration = Duration::from_secs(2);
/// The gap after a test call that succeeded.
const GAP_AFTER_A_PASS: Duration = Duration::from_millis(250);
/// A call that meets this many blocks while others are served is blocked for real.
const BAD_LUCK: u32 = 10;
/// How long the host is held for a blocked call to take its turn, since none may be waiting.
const GRACE: Duration = Duration::from_secs(2);

/// One host's free blocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct FreeBlocks {
    state: BlockState,
    count: u32,
    in_a_row: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum BlockState {
    #[default]
    Counting,
    Testing(PaceTest),
    Pace,
    Real,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct PaceTest {
    since: Time,
    /// When the next blocked call may go again.
    next: Time,
    /// The host's other calls wait until this time.
    held_until: Time,
    /// One other call may go after each failed test. If it gets a page, no rate limit was in force.
    lets_one_by: bool,
    passes: u8,
    failures: u8,
}

/// What becomes of a call whose block is in doubt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum BlockRuling {
    Wait(Duration),
    /// The call goes again, as a test or because the host's blocks are a rate limit.
    Resend {
        is_a_test: bool,
    },
    /// The block is the call's final answer.
    Stands,
}

impl Records<'_> {
    /// Whether this verdict is a block that may turn out to be a rate limit.
    pub(crate) fn doubts(&self, ask: &Ask<'_>, verdict: &Verdict) -> bool {
        self.may_be_pace(ask, verdict)
            && matches!(self.free_blocks().state, BlockState::Counting | BlockState::Testing(_))
    }

    /// Makes a block transient if the host's blocks have proved to be a rate limit. Returns whether
    /// it did.
    pub(crate) fn put_down_to_pace(&self, ask: &Ask<'_>, verdict: &mut Verdict, now: Time) -> bool {
        let is_pace = self.free_blocks().state == BlockState::Pace
            && self.may_be_pace(ask, verdict)
            && (ask.limited < BAD_LUCK || self.host.rate_limit.explains(ask, now));
        if is_pace {
            verdict.put_down_to_pace();
        }
        is_pace
    }

    /// Decides what a call does whose block has been in doubt from the time `since`.
    pub(crate) fn rule_on_a_block(&mut self, ask: &Ask<'_>, since: Time, now: Time) -> BlockRuling {
        let is_busy = self.account.leases.host_holds(ask.terms.host, 1)
            || now.since(self.host.last_try) < QUIET;
        let Some(blocks) = &mut self.host.free_blocks else { return BlockRuling::Stands };
        match &mut blocks.state {
            BlockState::Counting if is_busy && now.since(since) < LONGEST_TEST => {
                BlockRuling::Wait(Probe::poll_after(now.since(since)))
            }
            BlockState::Counting | BlockState::Real => BlockRuling::Stands,
            BlockState::Pace => BlockRuling::Resend { is_a_test: false },
            BlockState::Testing(test) => {
                // Calls that have tried more often go later, so that one blocked URL does not make
                // every test.
                let due = test.next + Probe::DELAY_PER_PROBE * ask.tries.saturating_sub(1);
                if now < due {
                    return BlockRuling::Wait(due.since(now).min(FIRST_GAP));
                }
                test.await_an_answer(now + GRACE);
                BlockRuling::Resend { is_a_test: true }
            }
        }
    }

    pub(super) fn check_pace_test(&self, ask: &Ask<'_>, now: Time) -> Result<(), GateBlock> {
        match self.free_blocks().state {
            BlockState::Testing(test)
                if now < test.held_until && !(ask.tests_pace || test.lets_one_by) =>
            {
                let until = now + Probe::poll_after(now.since(test.since));
                Err(GateBlock::new(Cause::HostTested, test.since, until))
            }
            _ => Ok(()),
        }
    }

    /// Records that a try is being sent during a test. The try will have ended by `expires`.
    pub(super) fn join_pace_test(&mut self, ask: &Ask<'_>, expires: Time) {
        if let Some(FreeBlocks { state: BlockState::Testing(test), .. }) =
            self.host.free_blocks.as_deref_mut()
        {
            test.lets_one_by = false;
            if ask.tests_pace {
                test.await_an_answer(expires);
            }
        }
    }

    pub(super) fn count_free_block(
        &mut self,
        ask: &Ask<'_>,
        permit: &Permit,
        verdict: &Verdict,
        now: Time,
    ) {
        let is_a_block = self.may_be_pace(ask, verdict) || ask.has_met_pace;
        if !is_a_block && self.host.free_blocks.is_none() {
            return;
        }
        let blocks = self.host.free_blocks.get_or_insert_default();
        let is_served = verdict.is_served();
        if is_a_block {
            blocks.count = blocks.count.saturating_add(1);
            blocks.in_a_row = blocks.in_a_row.saturating_add(1);
        } else if is_served {
            blocks.in_a_row = 0;
        }
        match &mut blocks.state {
            BlockState::Counting if blocks.count >= BLOCKS_TO_TEST => {
                let mut test = PaceTest { since: now, ..PaceTest::default() };
                test.pause(FIRST_GAP, now);
                blocks.state = BlockState::Testing(test);
            }
            BlockState::Real if blocks.count >= BLOCKS_TO_RETEST => {
                *blocks.as_mut() = FreeBlocks::default()
            }
            BlockState::Testing(test) if ask.tests_pace => {
                let longest = ask
                    .options
                    .patience
                    .map_or(LONGEST_TEST, |patience| patience.length.min(LONGEST_TEST));
                let end = test.since + longest;
                test.passes += u8::from(is_served);
                test.failures = test.failures.saturating_add(u8::from(!is_served));
                let others_get_pages = test.passes == 0 && blocks.in_a_row < UNBROKEN;
                if test.passes >= SUCCESSES {
                    blocks.state = BlockState::Pace;
                } else if is_served {
                    test.pause(GAP_AFTER_A_PASS, now);
                } else if test.failures >= FAILURES && others_get_pages || permit.sent >= end {
                    (blocks.state, blocks.count) = (BlockState::Real, 0);
                } else {
                    let gap = FIRST_GAP.saturating_mul(1 << (test.failures - 1).min(8));
                    test.pause(gap.min(end.since(now)), now);
                    test.lets_one_by = true;
                }
            }
            _ => {}
        }
    }

    fn may_be_pace(&self, ask: &Ask<'_>, verdict: &Verdict) -> bool {
        ask.doubts_blocks
            && verdict.is_a_free_block()
            && (ask.options.url_is_to_blame || self.is_working(ask.terms.tier))
    }

    fn free_blocks(&self) -> FreeBlocks {
        self.host.free_blocks.as_deref().copied().unwrap_or_default()
    }
}

impl PaceTest {
    fn pause(&mut self, gap: Duration, now: Time) {
        (self.next, self.held_until) = (now + gap, now + gap + GRACE);
    }

    fn await_an_answer(&mut self, until: Time) {
        (self.next, self.held_until) = (until, until);
    }
}
