//! Durations and sizes as people write them. All of it is exact: no float is involved.

use std::time::Duration;

use crate::types::micros;

const SECOND: u64 = 1_000_000;
const TIME_UNITS: [(&str, u64); 5] = [
    ("d", 86_400 * SECOND),
    ("h", 3_600 * SECOND),
    ("m", 60 * SECOND),
    ("s", SECOND),
    ("ms", 1000),
];
const SIZE_UNITS: [(&str, u64); 9] = [
    ("TiB", 1 << 40),
    ("TB", 1_000_000_000_000),
    ("GiB", 1 << 30),
    ("GB", 1_000_000_000),
    ("MiB", 1 << 20),
    ("MB", 1_000_000),
    ("KiB", 1 << 10),
    ("kB", 1000),
    ("B", 1),
];

/// Text that is not the amount that was asked for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is {problem}")]
pub struct UnitError {
    text: String,
    problem: &'static str,
}

impl UnitError {
    fn new(text: &str, problem: &'static str) -> Self {
        Self { text: text.to_owned(), problem }
    }
}

/// Refuses `M`, which is a month to some and a minute to others.
pub(crate) fn check_time_unit(text: &str) -> Result<(), UnitError> {
    let problem = "ambiguous; write m for minutes, or days for months, such as 30d";
    match text.trim_end().strip_suffix('M') {
        Some(rest) if !rest.ends_with(char::is_alphabetic) => Err(UnitError::new(text, problem)),
        _ => Ok(()),
    }
}

/// Refuses `Mb` and its like, which are bits to some and bytes to others.
fn check_size_unit(text: &str) -> Result<(), UnitError> {
    let problem = "ambiguous, since b may mean bits; write bytes, with a capital B";
    match text.trim_end().strip_suffix('b') {
        Some(rest) if rest.contains(char::is_uppercase) => Err(UnitError::new(text, problem)),
        _ => Ok(()),
    }
}

/// Reads `500ms`, `1.5s`, `10m`, `2h` or `1d`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, UnitError> {
    check_time_unit(text)?;
    let problem = "not a duration; write it like 500ms, 1.5s, 10m, 2h or 30d";
    amount(text, &TIME_UNITS, SECOND, problem).map(Duration::from_micros)
}

/// Reads `500MB`, `1.5GB` or `16MiB`. A bare number is bytes.
pub fn parse_size(text: &str) -> Result<u64, UnitError> {
    check_size_unit(text)?;
    amount(text, &SIZE_UNITS, 1, "not a size; write it like 500MB, 1.5GB or 16MiB")
}

/// Writes a duration so that [`parse_duration`] reads the same one back.
pub fn show_duration(duration: Duration) -> String {
    let micros = micros(duration);
    let whole = |&(_, size): &(&str, u64)| micros / size > 1 && micros.is_multiple_of(size);
    match TIME_UNITS[..3].iter().copied().find(whole) {
        Some((unit, size)) => format!("{}{unit}", micros / size),
        None if (1..SECOND).contains(&micros) => format!("{}ms", decimal(micros, 1000)),
        None => format!("{}s", decimal(micros, SECOND)),
    }
}

/// Writes a size so that [`parse_size`] reads the same one back.
pub fn show_size(bytes: u64) -> String {
    let whole = |&(_, size): &(&str, u64)| bytes >= size && bytes.is_multiple_of(size);
    let (unit, size) = SIZE_UNITS.into_iter().find(whole).unwrap_or(("B", 1));
    format!("{}{unit}", bytes / size)
}

fn amount(
    text: &str,
    units: &[(&str, u64)],
    bare: u64,
    problem: &'static str,
) -> Result<u64, UnitError> {
    let trimmed = text.trim();
    let (number, unit) =
        trimmed.split_at(trimmed.find(char::is_alphabetic).unwrap_or(trimmed.len()));
    let named = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit));
    let size = if unit.is_empty() { Some(bare) } else { named.map(|&(_, size)| size) };
    size.and_then(|size| scaled(number.trim_end(), size))
        .ok_or_else(|| UnitError::new(text, problem))
}

/// A plain decimal number times `scale`, rounded up and saturating.
pub(crate) fn scaled(number: &str, scale: u64) -> Option<u64> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    if whole.len() + fraction.len() == 0 || !digits(whole) || !digits(fraction) {
        return None;
    }
    let value = |text: &str| {
        let push =
            |sum: u128, digit| sum.saturating_mul(10).saturating_add(u128::from(digit - b'0'));
        text.bytes().fold(0, push).saturating_mul(u128::from(scale))
    };
    let fraction = &fraction[..fraction.len().min(18)];
    let part = value(fraction).div_ceil(10u128.pow(fraction.len() as u32));
    Some(u64::try_from(value(whole).saturating_add(part)).unwrap_or(u64::MAX))
}

/// `value / scale` in full, where `scale` is a power of ten.
pub(crate) fn decimal(value: u64, scale: u64) -> String {
    let width = scale.ilog10() as usize;
    let text = format!("{}.{:0width$}", value / scale, value % scale);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_exactly_and_written_back() {
        let cases = [("500ms", 500), ("1.5s", 1500), ("10m", 600_000), ("90s", 90_000), ("0s", 0)];
        for (text, millis) in cases {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)));
            assert_eq!(show_duration(Duration::from_millis(millis)), text);
        }
        assert_eq!(parse_duration(" 2 "), Ok(Duration::from_secs(2)));
    }

    #[test]
    fn sizes_are_read_exactly_and_written_back() {
        for (text, bytes) in [("16MiB", 16 << 20), ("1500MB", 1_500_000_000), ("7B", 7)] {
            assert_eq!(parse_size(text), Ok(bytes));
            assert_eq!(show_size(bytes), text);
        }
        assert_eq!(parse_size("1.5 gb"), Ok(1_500_000_000));
    }

    #[test]
    fn a_unit_with_two_meanings_is_refused() {
        for text in ["1M", " 1.5 M "] {
            assert!(parse_duration(text).unwrap_err().to_string().contains("m for minutes"));
        }
        for text in ["1Mb", "5 Gb", "8Kib"] {
            assert!(parse_size(text).unwrap_err().to_string().contains("capital B"));
        }
        assert_eq!(parse_duration("2H"), Ok(Duration::from_secs(7200)));
        assert_eq!(parse_duration("5MS"), Ok(Duration::from_millis(5)));
        assert_eq!(parse_size("1mb"), parse_size("1MB"));
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", ".", "-1s", "1e3", "NaN", "inf", "1.2.3", "5 parsecs", "é"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
