//! One value of an export, and what a spreadsheet is to make of it.

use std::borrow::Cow;

use retrywise_core::FieldValue;
use serde::Serialize;

/// Excel shows a longer whole number with an exponent, and it is probably a barcode.
const MOST_WHOLE_DIGITS: usize = 11;
/// A spreadsheet rounds a number that has more digits than this.
const MOST_DIGITS: usize = 15;

#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
pub(super) enum Cell<'a> {
    Empty,
    Flag(bool),
    Text(&'a str),
    List(&'a [String]),
    /// A row's ids, of which it usually has one. They are text, whatever they look like.
    Ids(&'a [String]),
}

impl<'a> Cell<'a> {
    /// The cell as text. A list becomes a JSON array.
    pub(super) fn text(self) -> Cow<'a, str> {
        match self {
            Self::Empty | Self::Ids([]) => "".into(),
            Self::Flag(true) => "true".into(),
            Self::Flag(false) => "false".into(),
            Self::Text(text) => text.into(),
            Self::Ids([id]) => id.into(),
            Self::List(items) | Self::Ids(items) => serde_json::json!(items).to_string().into(),
        }
    }

    /// The cell's value, if it is a plain decimal that a spreadsheet can hold without losing a
    /// digit.
    pub(super) fn number(self) -> Option<f64> {
        let Self::Text(text) = self else { return None };
        let digits = text.strip_prefix('-').unwrap_or(text);
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, "0"));
        let are_digits =
            |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        let is_plain = are_digits(whole)
            && are_digits(fraction)
            && (whole == "0" || !whole.starts_with('0'))
            && whole.len() <= MOST_WHOLE_DIGITS
            && whole.len() + fraction.len() <= MOST_DIGITS;
        is_plain.then(|| text.parse().ok()).flatten()
    }
}

impl<'a> From<Option<&'a str>> for Cell<'a> {
    fn from(text: Option<&'a str>) -> Self {
        text.map_or(Self::Empty, Self::Text)
    }
}

impl<'a> From<&'a FieldValue> for Cell<'a> {
    fn from(value: &'a FieldValue) -> Self {
        match value {
            FieldValue::Null => Self::Empty,
            FieldValue::Text(text) => Self::Text(text),
            FieldValue::List(items) => Self::List(items),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_spreadsheet_would_keep_whole_is_a_number() {
        for (text, number) in [("19.90", 19.9), ("-5.50", -5.5), ("0", 0.0), ("0.5", 0.5)] {
            assert_eq!(Cell::Text(text).number(), Some(number));
        }
        let texts =
            ["007", "4006381333931", "0.1234567890123456", "1e5", "1,299", "5.", "+5", "-", ""];
        assert_eq!(texts.map(|text| Cell::Text(text).number()), [None; 9]);
        assert_eq!(Cell::Ids(&["12".to_owned()]).number(), None);
    }
}
