//! Finds which of many markers a page has, by looking at every fifth position.
//!
//! Every page is searched, and an automaton that reads each byte takes several times as long.
//! Wherever a marker of nine bytes or more lies, one of its first five 5-grams starts at such a
//! position. So only those grams are indexed, behind a filter that nearly all of a page fails.
//! Prose often has the same five letters as a marker, so where it can, the filter asks for eight.

use std::collections::BTreeSet;

use hashbrown::HashMap;

const GRAM: usize = 5;
const STRIDE: usize = 5;
pub(super) const SHORTEST: usize = GRAM + STRIDE - 1;
const FILTER_BITS: u32 = 16;
/// Positions are taken in blocks of a fixed size, which need no bounds checks.
const STEP: usize = 8 * STRIDE;
const BLOCK: usize = STEP + size_of::<u64>();

/// A filter bit: some marker has this gram, and ends within the eight bytes that start with it.
const GRAM_AT_THE_END: u8 = 1;
/// A filter bit: some marker has this gram, and has all eight bytes that start with it.
const GRAM_OF_A_WORD: u8 = 2;
/// A filter bit: some marker has these eight bytes.
const WORD: u8 = 4;

pub(super) struct Markers {
    markers: Vec<String>,
    /// For each gram, the markers that have it and where.
    grams: HashMap<u64, Vec<Place>>,
    /// By hash: any of `GRAM_AT_THE_END`, `GRAM_OF_A_WORD` and `WORD`.
    filter: Box<[u8; 1 << FILTER_BITS]>,
}

struct Place {
    marker: usize,
    offset: usize,
    /// The marker's first eight bytes, which settle most comparisons.
    start: u64,
}

impl Markers {
    /// Indexes the markers. No marker may be shorter than [`SHORTEST`].
    pub(super) fn new(markers: Vec<String>) -> Self {
        let (mut grams, mut filter) = (HashMap::<_, Vec<_>>::new(), Box::new([0; _]));
        for (marker, text) in markers.iter().enumerate() {
            let block = padded(&text.as_bytes()[..SHORTEST]);
            for offset in 0..STRIDE {
                let (gram, start) = (gram(&block[offset..]), folded(&block));
                grams.entry(gram).or_default().push(Place { marker, offset, start });
                match &text.as_bytes()[offset..] {
                    rest if rest.len() < size_of::<u64>() => filter[hash(gram)] |= GRAM_AT_THE_END,
                    rest => {
                        filter[hash(gram)] |= GRAM_OF_A_WORD;
                        filter[hash(folded(rest))] |= WORD;
                    }
                }
            }
        }
        Self { markers, grams, filter }
    }

    /// The indices of the markers that the text has, in any ASCII case.
    pub(super) fn found_in(&self, text: &[u8]) -> BTreeSet<usize> {
        let mut found = BTreeSet::new();
        for start in (0..text.len()).step_by(STEP) {
            let rest = &text[start..];
            let block = match rest.first_chunk::<BLOCK>() {
                Some(block) => block,
                None => &padded(rest),
            };
            for at in (0..STEP / STRIDE).map(|index| index * STRIDE) {
                let gram = gram(&block[at..]);
                let known = self.filter[hash(gram)];
                let has_the_word = || self.filter[hash(folded(&block[at..]))] & WORD != 0;
                if known != 0 && (known & GRAM_AT_THE_END != 0 || has_the_word()) {
                    self.compare(gram, text, start + at, &mut found);
                }
            }
        }
        found
    }

    #[cold]
    fn compare(&self, gram: u64, text: &[u8], at: usize, found: &mut BTreeSet<usize>) {
        for &Place { marker, offset, start } in
            self.grams.get(&gram).map_or(&[][..], |places| places)
        {
            let wanted = self.markers[marker].as_bytes();
            let there = at.checked_sub(offset).and_then(|at| text.get(at..at + wanted.len()));
            if there
                .is_some_and(|found| folded(found) == start && found.eq_ignore_ascii_case(wanted))
            {
                found.insert(marker);
            }
        }
    }
}

fn padded(short: &[u8]) -> [u8; BLOCK] {
    let mut block = [0; BLOCK];
    block[..short.len()].copy_from_slice(short);
    block
}

/// The first eight bytes, with the bit set that tells ASCII's cases apart.
fn folded(bytes: &[u8]) -> u64 {
    bytes.first_chunk().map_or(0, |&chunk| u64::from_le_bytes(chunk)) | 0x2020_2020_2020_2020
}

fn gram(bytes: &[u8]) -> u64 {
    folded(bytes) << (8 * (8 - GRAM))
}

/// Fibonacci hashing.
fn hash(gram: u64) -> usize {
    (gram.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - FILTER_BITS)) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_is_found_at_any_position_and_in_any_case() {
        let markers = Markers::new(
            ["nine-long", "nine-lives", "a much longer one"].map(String::from).to_vec(),
        );
        for (before, after) in (0..100).flat_map(|before| (0..12).map(move |after| (before, after)))
        {
            let text = |middle| format!("{}{middle}{}", "n".repeat(before), " ".repeat(after));
            assert_eq!(markers.found_in(text("Nine-LONG").as_bytes()), [0].into());
            assert_eq!(markers.found_in(text("nine-livesnine-long").as_bytes()), [0, 1].into());
            assert_eq!(markers.found_in(text("A Much Longer One").as_bytes()), [2].into());
            assert!(markers.found_in(text("nine-lon").as_bytes()).is_empty());
        }
    }
}
