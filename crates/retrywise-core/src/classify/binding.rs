//! Reads what another language's HTTP stack saw of a try. It may change in any release.

use http::{HeaderMap, HeaderName, HeaderValue};

use crate::types::{Failure, Outcome};

/// Leaves out a header that HTTP does not allow: it must not cost the caller a paid page.
pub fn header_map(
    headers: impl IntoIterator<Item = (impl TryInto<HeaderName>, impl TryInto<HeaderValue>)>,
) -> HeaderMap {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        if let (Ok(name), Ok(value)) = (name.try_into(), value.try_into()) {
            let _ = map.try_append::<HeaderName>(name, value);
        }
    }
    map
}

/// Headers as text.
pub fn header_pairs(headers: &HeaderMap) -> Vec<(String, String)> {
    let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    headers.iter().map(|(name, value)| (name.to_string(), text(value))).collect()
}

/// The failure with this name, or else the answer. None for an unknown name, or for neither.
/// An answer with no `body` is one that is handed on unread.
pub fn outcome<'a>(
    failure: Option<&str>,
    status: Option<u16>,
    headers: &'a HeaderMap,
    body: Option<&'a [u8]>,
) -> Option<Outcome<'a>> {
    Some(match (failure, body) {
        (Some(name), _) => {
            Outcome::failure(Failure::named(name)?, status.map(|status| (status, headers)))
        }
        (None, Some(body)) => Outcome::answer(status?, headers, body),
        (None, None) => Outcome::head(status?, headers),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_header_is_left_out_and_a_repeated_one_is_kept() {
        let map = header_map([("a", "1"), ("b c", "2"), ("d", "3\n"), ("A", "4")]);
        assert_eq!(map.len(), 2);
        assert!(map.get_all("a").iter().eq(["1", "4"]));
    }

    #[test]
    fn a_try_ends_in_a_status_or_in_a_known_failure() {
        let is_read = |failure, status| outcome(failure, status, &HeaderMap::new(), None).is_some();
        assert!(is_read(None, Some(200)) && is_read(Some("reset"), None));
        assert!(!is_read(None, None) && !is_read(Some("unheard-of"), Some(200)));
    }
}
