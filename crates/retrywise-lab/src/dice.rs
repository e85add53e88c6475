//! Chance without a generator, so that no draw depends on the order of the others.

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// One URL's luck under one seed.
#[derive(Clone, Copy)]
pub(crate) struct Dice(pub(crate) u64);

impl Dice {
    /// A number that is independent for each question and `nth`.
    pub(crate) fn roll(self, question: &str, nth: u32) -> u64 {
        let stream = xxh3_64_with_seed(question.as_bytes(), self.0);
        xxh3_64_with_seed(&nth.to_le_bytes(), stream)
    }

    /// A roll below 100.
    pub(crate) fn percentile(self, question: &str, nth: u32) -> usize {
        (self.roll(question, nth) % 100) as usize
    }

    pub(crate) fn pick<T: Copy>(self, question: &str, choices: &[T]) -> T {
        choices[(self.roll(question, 0) % choices.len() as u64) as usize]
    }
}
