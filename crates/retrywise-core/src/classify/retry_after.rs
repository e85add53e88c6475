//! Reads `Retry-After`.

use std::time::{Duration, UNIX_EPOCH};

use http::HeaderMap;
use http::header::{DATE, RETRY_AFTER};

use crate::types::{Time, scaled};

/// The longest wait that the headers ask for. Zero, past and unreadable values ask for none.
pub(super) fn read(headers: &HeaderMap, now: Time) -> Option<Duration> {
    let values = headers.get_all(RETRY_AFTER).into_iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| waits(value, sent(headers, now))).max().filter(|wait| !wait.is_zero())
}

/// When the answer was sent. Using the server's `Date`, where there is one, cancels any clock skew.
pub(super) fn sent(headers: &HeaderMap, now: Time) -> Time {
    headers.get(DATE).and_then(|value| date(value.to_str().ok()?)).unwrap_or(now)
}

/// The waits in one header line. HTTP stacks join repeated headers with commas, and a date has a
/// comma of its own, so each piece is also tried together with the next.
pub(super) fn waits(value: &str, sent: Time) -> Vec<Duration> {
    let pieces: Vec<&str> = value.split(',').collect();
    let pairs = pieces.windows(2).map(|pair| pair.join(","));
    let candidates = pieces.iter().map(|&piece| piece.to_owned()).chain(pairs);
    let wait = |text: String| {
        let seconds = scaled(text.trim(), 1_000_000).map(Duration::from_micros);
        seconds.or_else(|| Some(date(&text)?.since(sent)))
    };
    candidates.filter_map(wait).collect()
}

pub(super) fn date(text: &str) -> Option<Time> {
    httpdate::parse_http_date(text.trim()).ok()?.duration_since(UNIX_EPOCH).ok().map(Time::at)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOON: &str = "Sun, 06 Nov 1994 12:00:00 GMT";

    fn millis(values: &[&str], sent: Option<&str>) -> Option<u128> {
        let mut headers = HeaderMap::new();
        for value in values {
            headers.append(RETRY_AFTER, value.parse().unwrap());
        }
        headers.extend(sent.map(|sent| (DATE, sent.parse().unwrap())));
        read(&headers, date(NOON).unwrap()).map(|wait| wait.as_millis())
    }

    #[test]
    fn seconds_may_be_decimal_and_are_never_rounded_down() {
        assert_eq!(millis(&["7"], None), Some(7000));
        assert_eq!(millis(&["0.503"], None), Some(503));
        assert_eq!(millis(&["299.997"], None), Some(299_997));
        assert_eq!(millis(&["0.9999999"], None), Some(1000));
    }

    #[test]
    fn all_three_date_forms_are_read() {
        let forms = [
            "Sun, 06 Nov 1994 12:00:10 GMT",
            "Sunday, 06-Nov-94 12:00:10 GMT",
            "Sun Nov  6 12:00:10 1994",
        ];
        for form in forms {
            assert_eq!(millis(&[form], None), Some(10_000), "{form}");
        }
    }

    #[test]
    fn a_date_is_measured_against_the_servers_clock() {
        let sent = Some("Sun, 06 Nov 1994 11:59:00 GMT");
        assert_eq!(millis(&["Sun, 06 Nov 1994 11:59:10 GMT"], sent), Some(10_000));
    }

    #[test]
    fn zero_negative_past_and_junk_ask_for_nothing() {
        for value in ["0", "-5", "NaN", "inf", "30s", "1e3", "", "Sun, 06 Nov 1994 11:00:00 GMT"] {
            assert_eq!(millis(&[value], None), None, "{value}");
        }
    }

    #[test]
    fn the_longest_of_several_counts() {
        assert_eq!(millis(&["5", "20"], None), Some(20_000));
        assert_eq!(millis(&["20, soon, 5"], None), Some(20_000));
        assert_eq!(millis(&["5, Sun, 06 Nov 1994 12:00:10 GMT"], None), Some(10_000));
    }

    #[test]
    fn a_huge_number_saturates() {
        assert_eq!(millis(&[&"9".repeat(60)], None), Some(u128::from(u64::MAX / 1000)));
    }
}
