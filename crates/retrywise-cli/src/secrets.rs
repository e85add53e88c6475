//! The last guard for text that repeats what a user or a server wrote.

use std::env;

use retrywise::Provider;

pub(crate) const BLANK: &str = "***";

/// Blanking a shorter test key, such as "key", would only garble the text.
const SHORTEST_KEY: usize = 8;

/// The text without the providers' keys, and without the login of any URL.
pub(crate) fn blank(text: &str) -> String {
    let keys = Provider::ALL.iter().filter_map(|provider| env::var(provider.key_variable()?).ok());
    let text = text.split_inclusive(char::is_whitespace).map(without_login).collect();
    keys.filter(|key| key.trim().len() >= SHORTEST_KEY)
        .fold(text, |text: String, key| text.replace(key.trim(), BLANK))
}

fn without_login(word: &str) -> String {
    let (before, rest) = word.split_at(word.find("://").map_or(0, |at| at + "://".len()));
    let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
    match authority.rsplit_once('@') {
        // Our own advice on how to write one.
        Some(("user:password", _)) => word.to_owned(),
        Some((login, _)) if login.contains(':') || !before.is_empty() => {
            format!("{before}{BLANK}{}", &rest[login.len()..])
        }
        _ => word.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::blank;

    #[test]
    fn logins_are_blanked() {
        assert_eq!(blank("at http://me:p@ss@a.test/x now"), "at http://***@a.test/x now");
        assert_eq!(blank("me:pass@a.test:80"), "***@a.test:80");
    }

    #[test]
    fn other_at_signs_stay() {
        let text =
            "https://a.test:8/@me?to=a@b.test or help@a.test or @file or a://user:password@b";
        assert_eq!(blank(text), text);
    }
}
