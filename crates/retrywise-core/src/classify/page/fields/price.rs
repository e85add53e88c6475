//! A price, however a shop has spelt it.

use std::fmt;

use crate::policy::Decimals;

/// A price in millionths, which drops the noise of binary fractions such as 19.990000000000002.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Price(u64);

const MILLION: u64 = 1_000_000;
/// Besides a point or a comma, these stand between thousands.
const GAPS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

impl Price {
    /// None for 0, which shops write where they have no price.
    pub(super) fn of_number(number: &str) -> Option<Self> {
        let millionths = (number.parse::<f64>().ok()? * MILLION as f64).round();
        (1.0..1e19).contains(&millionths).then_some(Self(millionths as u64))
    }

    /// None unless the text has one number, with only one reading.
    pub(super) fn of_text(text: &str, currency: Option<&str>, decimals: &Decimals) -> Option<Self> {
        let is_digit = |mark: char| mark.is_ascii_digit();
        let (start, end) = (text.find(is_digit)?, text.rfind(is_digit)? + 1);
        let (before, number, after) = (&text[..start], &text[start..end], &text[end..]);
        if before.ends_with(['-', '−']) || after.trim_start().starts_with('%') {
            return None;
        } else if before.strip_suffix('.').is_some_and(|sign| !sign.ends_with(char::is_alphabetic))
        {
            return Self::of_number(&format!("0.{number}"));
        }
        let is_in = |codes: &[String]| codes.iter().any(|code| Some(code.as_str()) == currency);
        let (whole, fraction) = match number.rfind(['.', ',']) {
            None => (number, ""),
            Some(at) => {
                let (whole, mark, rest) = (&number[..at], &number[at..=at], &number[at + 1..]);
                let may_be_thousands = rest.len() == 3
                    && whole.len() <= 3
                    && !whole.starts_with('0')
                    && !is_in(&decimals.three);
                let is_bare = text.trim() == number;
                match mark {
                    _ if whole.contains(mark) => (number, ""),
                    _ if !may_be_thousands => (whole, rest),
                    // The standards ask for a decimal point, but text for readers may not follow them.
                    "." if !is_in(&decimals.none) => is_bare.then_some((whole, rest))?,
                    _ => (number, ""),
                }
            }
        };
        Self::of_number(&format!("{}.{fraction}", without_separators(whole)?))
    }
}

/// The digits without their separators. None unless the separators mark thousands, or India's
/// lakhs: `10 20` is two numbers.
fn without_separators(whole: &str) -> Option<String> {
    let groups: Vec<_> = whole.split(|mark| GAPS.contains(&mark) || ".,".contains(mark)).collect();
    let is_grouped = match &groups[..] {
        [first, middle @ .., last] => {
            first.len() <= 3
                && middle.iter().all(|group| matches!(group.len(), 2 | 3))
                && last.len() == 3
        }
        _ => true,
    };
    Some(groups.concat())
        .filter(|digits| is_grouped && digits.bytes().all(|byte| byte.is_ascii_digit()))
}

/// A plain decimal with no zeros at its end, so that one price has one spelling.
impl fmt::Display for Price {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = format!("{}.{:06}", self.0 / MILLION, self.0 % MILLION);
        f.write_str(digits.trim_end_matches('0').trim_end_matches('.'))
    }
}
