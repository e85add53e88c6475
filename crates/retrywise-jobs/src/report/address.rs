//! Shows a URL from the input without its secrets.

use maud::{Markup, html};
use url::Url;

use super::Wording;

const BLANK: &str = "***";
/// Endings of the names of query parameters whose values are not shown.
const SECRET_NAMES: [&str; 7] = ["password", "passwd", "pass", "pwd", "secret", "token", "key"];

/// A link if the URL is http(s) and can be shown whole, and otherwise text.
pub(super) fn link(url: &str, words: &dyn Wording) -> Markup {
    let shown = words.foreign(&without_secrets(url));
    let is_web = Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    html! {
        @if is_web && shown == url { a href=(url) rel="noreferrer" { (url) } } @else { (shown) }
    }
}

/// Works on the text, since an invalid line does not parse and may be cut short at `…`.
pub(super) fn without_secrets(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + "://".len()));
    let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let authority = match authority.rsplit_once('@') {
        Some((_, host)) => format!("{BLANK}@{host}"),
        None if authority.contains(':') && authority.ends_with('…') => format!("{BLANK}…"),
        None => authority.to_owned(),
    };
    let rest: String = rest.split_inclusive(['?', '&', ';', '#']).map(without_value).collect();
    format!("{scheme}{authority}{rest}")
}

fn without_value(pair: &str) -> String {
    let is_secret = |name: &str| SECRET_NAMES.iter().any(|it| name.to_lowercase().ends_with(it));
    match pair.split_once('=') {
        Some((name, value)) if is_secret(name) => {
            let separator = &value[value.trim_end_matches(['?', '&', ';', '#']).len()..];
            format!("{name}={BLANK}{separator}")
        }
        _ => pair.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::without_secrets;

    #[test]
    fn secrets_are_blanked_and_nothing_else() {
        for (url, shown) in [
            ("https://me:a b@c@a.test/x", "https://***@a.test/x"),
            ("ftp://me:cut-sho…", "ftp://***…"),
            ("https://a.test/?Password=x&page=2", "https://a.test/?Password=***&page=2"),
            ("https://a.test:8/@me?to=a@b.test", "https://a.test:8/@me?to=a@b.test"),
        ] {
            assert_eq!(without_secrets(url), shown);
        }
    }
}
