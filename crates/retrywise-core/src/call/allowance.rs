//! Each try gets an allowance of bytes from a byte cap. This handles an answer that exceeds it.

use http::header::CONTENT_LENGTH;

use super::{Call, Phase};
use crate::types::{Failure, Outcome, Seen, Time, Verdict};

impl Call {
    /// The verdict on a try that was dropped for exceeding its allowance. Neither the host nor the
    /// provider is blamed, and the gate decides whether the cap has room to fetch the page again.
    pub(super) fn judge_if_outgrown(&self, outcome: Outcome<'_>, now: Time) -> Option<Verdict> {
        let needs_bytes = Some(self.outgrown(outcome)?);
        let seen = Seen::Failure { failure: Failure::Cancelled, head: None };
        let meaning = "the answer was larger than its share of the spend cap";
        Some(Verdict { needs_bytes, meaning, ..self.judge(Outcome { seen, ..outcome }, now) })
    }

    /// The most bytes that the answer to the try in flight may take on the wire.
    pub(crate) fn max_wire_bytes(&self) -> u64 {
        self.allowance().unwrap_or(u64::MAX).min(self.rules.max_answer_bytes())
    }

    /// The try's allowance, if its answer may be cut off. An API charges for a page whether or not
    /// it is read, and a POST may have had its effect, so those answers are read to the end.
    fn allowance(&self) -> Option<u64> {
        let Phase::InFlight(permit) = self.phase else { return None };
        permit.allowance.filter(|_| !self.rules.provider().is_api() && self.is_repeatable())
    }

    /// If the try was dropped for passing its allowance, the bytes that its page is expected to need.
    fn outgrown(&self, outcome: Outcome<'_>) -> Option<u64> {
        let Seen::Failure { failure: Failure::TooLarge, head } = outcome.seen else { return None };
        let limit = self.rules.max_answer_bytes();
        let allowance = self.allowance().filter(|&allowance| allowance < limit)?;
        let length =
            head.and_then(|(_, headers)| headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok());
        let unknown = (outcome.wire_bytes > allowance)
            .then(|| outcome.wire_bytes.saturating_mul(2).min(limit));
        length.filter(|&length| length > allowance).or(unknown).filter(|&bytes| bytes <= limit)
    }
}
