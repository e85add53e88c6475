//! Shows a URL from the input without its secrets.

use maud::{Markup, html};
use retrywise_core::secrets::{BLANK, blank_url};
use url::Url;

use super::Wording;

/// A link if the URL is http(s) and can be shown whole, and otherwise text.
pub(super) fn link(url: &str, words: &dyn Wording) -> Markup {
    let shown = words.foreign(&without_secrets(url));
    let is_web = Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    html! {
        @if is_web && shown == url { a href=(url) rel="noreferrer" { (url) } } @else { (shown) }
    }
}

/// An invalid line may be cut short at `…`, in the middle of a login.
pub(super) fn without_secrets(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + "://".len()));
    if rest.contains(':') && rest.ends_with('…') && !rest.contains(['/', '?', '#', '@']) {
        return format!("{scheme}{BLANK}…");
    }
    blank_url(url)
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
