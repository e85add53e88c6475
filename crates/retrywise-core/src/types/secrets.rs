//! The one list of what is secret, and the ways to show a text without it.
//!
//! A secret is known by its name (of a header, a parameter or a query value), by its place (a
//! URL's login) or by its value (a key, which a server may repeat anywhere).

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;

use http::header::PROXY_AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use serde_json::Value;

use super::{Fields, Request, Verdict};

/// Stands where a secret stood.
pub const BLANK: &str = "***";

/// A query value or a parameter is secret if its name ends in one of these, and a header if its
/// name has one anywhere. Names are compared by their letters and digits, in lower case.
const WORDS: &[&str] = &[
    "auth",
    "authorization",
    "cookie",
    "credential",
    "credentials",
    "jsessionid",
    "jwt",
    "key",
    "pass",
    "passwd",
    "password",
    "phpsessid",
    "pwd",
    "secret",
    "sig",
    "signature",
    "token",
];

/// Endings that look like `WORDS` but are not secret. Most select one page of a list.
const LOOKALIKES: &[&str] = &[
    "bypass",
    "compass",
    "continuationtoken",
    "hockey",
    "idempotencykey",
    "monkey",
    "nexttoken",
    "pagetoken",
    "paginationtoken",
    "searchkey",
    "sortkey",
    "turkey",
];

/// The APIs' parameters that drive a browser, and so may type a password.
const SCRIPTS: &[&str] =
    &["instructionset", "jsinstructions", "jsscenario", "jssnippet", "playwithbrowser"];

/// Other text that comes before a secret in a line that is not understood, such as a curl command.
const OPENINGS: &[&str] = &["bearer ", "headers", "session", " -h ", " -b ", " -u ", "{"];

/// The shortest secret that is blanked. Blanking a short test key, such as "key", would garble
/// text.
const SHORTEST_VALUE: usize = 8;

/// Whether a header holds a login, a cookie or a key. Those go by many names, such as `X-Api-Key`.
pub fn is_secret_header(name: &str) -> bool {
    let name = letters(name);
    let mut words = WORDS.iter().chain(SCRIPTS).chain(&["session"]);
    !ends_in(&name, LOOKALIKES) && words.any(|word| name.contains(word))
}

/// Whether the value of an API's parameter must not be shown.
pub fn is_secret_param(name: &str) -> bool {
    let letters = letters(name);
    is_secret_query(name) || is_script(name) || letters.contains("cookie") || letters == "ownproxy"
}

/// Whether a parameter is a browser script. A script may hold a password, but it also says which
/// page is meant, so it must be stored in order to resend the request.
pub(crate) fn is_script(name: &str) -> bool {
    SCRIPTS.contains(&letters(name).as_str())
}

fn is_secret_query(name: &str) -> bool {
    // Some APIs take the target's headers as `headers[name]`.
    let is_a_header = ["headers[", "headers%5B"].iter().any(|start| name.starts_with(start));
    let name = letters(name);
    ends_in(&name, WORDS) && !ends_in(&name, LOOKALIKES) || is_a_header && is_secret_header(&name)
}

fn letters(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|char| char.to_ascii_lowercase()).collect()
}

fn ends_in(name: &str, endings: &[&str]) -> bool {
    endings.iter().any(|ending| name.ends_with(ending))
}

/// A page's URL without its login and its secret query values. It works on the text, so the URL
/// need not be valid, and is otherwise left as it was written.
pub fn blank_url(url: &str) -> String {
    let has_a_login_or_a_value = url.bytes().any(|byte| matches!(byte, b'@' | b'='));
    if has_a_login_or_a_value { UrlParts::of(url).map_secrets(|_| BLANK) } else { url.to_owned() }
}

/// The address of a proxy, a Redis server or a gateway, without its login and its token. People
/// paste passwords into these unescaped, so the login is all that comes before the last `@`.
pub fn blank_address(address: &str) -> String {
    let (scheme, rest) = split_scheme(address);
    let (login, rest) = match rest.rsplit_once('@') {
        Some((_, rest)) => (format!("{BLANK}@"), rest),
        None => (String::new(), rest),
    };
    let rest = gateway_token(rest)
        .map_or(rest.to_owned(), |token| rest.replacen(&format!("/t/{token}"), "/t/***", 1));
    format!("{scheme}{login}{}", blank_url(&rest))
}

/// The token in `host/t/TOKEN/v1/`.
fn gateway_token(address: &str) -> Option<&str> {
    address.split_once('/')?.1.strip_prefix("t/")?.split('/').next()
}

/// Where to cut a line that is not understood, so that no secret in it is shown.
pub fn end_of_safe_text(line: &str) -> usize {
    let line = line.to_ascii_lowercase();
    // A short word also occurs inside harmless words, so it counts only at the end of a name.
    let names = WORDS.iter().flat_map(|word| {
        let ends = line.match_indices(word).map(|(at, _)| at + word.len());
        ends.filter(|&end| word.len() > 4 || line[end..].starts_with(['=', ':', '"', '\'', ' ']))
    });
    let openings = OPENINGS.iter().filter_map(|mark| Some(line.find(mark)? + mark.len()));
    names.chain(openings).min().unwrap_or(line.len())
}

struct UrlParts<'a> {
    scheme: &'a str,
    login: Option<&'a str>,
    rest: &'a str,
}

impl<'a> UrlParts<'a> {
    fn of(url: &'a str) -> Self {
        let (scheme, rest) = split_scheme(url);
        let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
        let login = authority.rsplit_once('@').map(|(login, _)| login);
        Self { scheme, login, rest: &rest[login.map_or(0, str::len)..] }
    }

    /// The URL with each secret replaced by what `shown` makes of it.
    fn map_secrets(&self, mut shown: impl FnMut(&'a str) -> &'a str) -> String {
        const SEPARATORS: [char; 4] = ['?', '&', ';', '#'];
        let mut url = String::from(self.scheme);
        url.extend(self.login.map(&mut shown));
        for piece in self.rest.split_inclusive(SEPARATORS) {
            let pair = piece.trim_end_matches(SEPARATORS);
            match pair.split_once('=') {
                Some((name, value)) if !value.is_empty() && is_secret_query(name) => {
                    url.extend([name, "=", shown(value), &piece[pair.len()..]]);
                }
                _ => url.push_str(piece),
            }
        }
        url
    }
}

fn split_scheme(url: &str) -> (&str, &str) {
    // Without a scheme of its own, the first `://` may be that of a URL in the query.
    let at = url.find("://").filter(|&at| !url[..at].contains(['/', '?', '@']));
    url.split_at(at.map_or(0, |at| at + "://".len()))
}

/// Values that are known to be secret, such as a key, in each spelling that a server may repeat.
#[derive(Clone, Default)]
pub struct Secrets(BTreeSet<String>);

impl Secrets {
    /// Adds a value, unless it is too short to tell from ordinary text.
    pub fn add(&mut self, value: &str) {
        let value = value.trim();
        if value.len() < SHORTEST_VALUE {
            return;
        }
        let in_a_form: String = form_urlencoded::byte_serialize(value.as_bytes()).collect();
        let in_json = Value::from(value).to_string();
        let in_json = &in_json[1..in_json.len() - 1];
        let in_a_url = in_a_form.replace('+', "%20");
        let spellings = [value, &in_a_form, &in_a_url, in_json, &in_json.replace('/', "\\/")];
        self.0.extend(spellings.map(str::to_owned));
    }

    /// Adds the login and the secret query values of a page's URL, or of an API's address.
    pub fn add_url(&mut self, url: &str) {
        UrlParts::of(url).map_secrets(|secret| {
            let password = secret.split_once(':').map_or(secret, |(_, password)| password);
            self.add(password);
            form_urlencoded::parse(password.as_bytes()).for_each(|(plain, _)| self.add(&plain));
            BLANK
        });
    }

    /// Adds the token in a gateway's address, besides any login.
    pub(crate) fn add_address(&mut self, address: &str) {
        self.add_url(address);
        self.add(gateway_token(split_scheme(address).1).unwrap_or_default());
    }

    /// Adds the values of those headers that are secret.
    pub fn add_headers(&mut self, headers: &HeaderMap) {
        for (_, value) in headers.iter().filter(|(name, _)| is_secret_header(name.as_str())) {
            self.add_with_parts(&String::from_utf8_lossy(value.as_bytes()));
        }
    }

    /// Adds a value and its parts, since a server may repeat just one cookie, the token after
    /// `Bearer` or one step of a script.
    pub(crate) fn add_with_parts(&mut self, value: &str) {
        match serde_json::from_str(value) {
            Ok(json @ (Value::Array(_) | Value::Object(_))) => {
                self.add(value);
                self.add_strings(&json);
            }
            _ => self.add_words(value),
        }
    }

    fn add_words(&mut self, text: &str) {
        self.add(text);
        text.split([' ', ';', '=', ':', '@', '"', '\'']).for_each(|word| self.add(word));
    }

    fn add_strings(&mut self, json: &Value) {
        match json {
            Value::String(text) => self.add_words(text),
            Value::Array(items) => items.iter().for_each(|item| self.add_strings(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.add_strings(field)),
            _ => {}
        }
    }

    /// Adds all the secrets of `other`.
    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    pub(crate) fn occur_in(&self, bytes: &[u8]) -> bool {
        self.0.iter().any(|value| memchr::memmem::find(bytes, value.as_bytes()).is_some())
    }

    /// Drops an error code that repeats a known value, since codes are shown, logged and stored.
    pub fn redact_code(&self, verdict: &mut Verdict) {
        verdict.code.take_if(|code| self.0.iter().any(|value| code.contains(value)));
    }

    /// Blanks the known values in all that a verdict has taken from its answer.
    pub fn redact_verdict(&self, verdict: &mut Verdict) {
        self.redact_code(verdict);
        verdict.fields = verdict.fields.as_ref().map(|fields| self.redact_fields(fields));
    }

    /// A page's fields with the known secrets blanked. Unlike the page, fields go into tables and
    /// reports.
    pub fn redact_fields(&self, fields: &Fields) -> Fields {
        let blank = |text: &str| {
            self.0.iter().fold(text.to_owned(), |text, secret| {
                // Markdown puts a backslash before a `_` or a `*`.
                let is_escaped = text.contains('\\') && text.replace('\\', "").contains(secret);
                if is_escaped { text.replace('\\', "") } else { text }.replace(secret, BLANK)
            })
        };
        fields.iter().map(|(name, value)| (name, value.map(blank))).collect()
    }

    /// The bytes with a `*` for each byte of a known value, so that a `Content-Length` stays true.
    pub fn redact<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let mut redacted = Cow::Borrowed(bytes);
        // `find` needs no set-up on short text such as a header, and nearly always finds nothing.
        let occurs = |value: &&String| memchr::memmem::find(bytes, value.as_bytes()).is_some();
        for value in self.0.iter().filter(occurs) {
            for at in memchr::memmem::find_iter(bytes, value) {
                redacted.to_mut()[at..at + value.len()].fill(b'*');
            }
        }
        redacted
    }

    /// Redacts each header's value.
    pub fn redact_headers(&self, headers: &mut HeaderMap) {
        for value in headers.values_mut() {
            if let Cow::Owned(redacted) = self.redact(value.as_bytes()) {
                *value = HeaderValue::try_from(redacted).unwrap_or(HeaderValue::from_static(BLANK));
            }
        }
    }

    /// A message without the known values, and without the secrets of any URL in it.
    pub fn blank(&self, message: &str) -> String {
        let message =
            self.0.iter().fold(message.to_owned(), |text, secret| text.replace(secret, BLANK));
        message.split_inclusive(char::is_whitespace).map(blank_word).collect()
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(BLANK)
    }
}

impl Request {
    /// The secrets in the request's URL, parameters and headers.
    pub fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        secrets.add_url(self.url());
        secrets.add_headers(self.headers());
        for (_, value) in self.params().iter().filter(|(name, _)| is_secret_param(name)) {
            secrets.add_with_parts(value);
        }
        secrets
    }

    /// Whether the request has cookies, a login or a session, so that its page may be private to
    /// one user.
    pub(crate) fn is_personal(&self) -> bool {
        let is_a_session = |name: &str| letters(name).contains("session");
        // A proxy's login belongs to the route.
        let mut headers = self.headers().keys().filter(|&name| name != PROXY_AUTHORIZATION);
        let query = self.url().split(['?', '&', ';', '#']).skip(1);
        blank_url(self.url()) != self.url()
            || query.filter_map(|pair| pair.split_once('=')).any(|(name, _)| is_a_session(name))
            || headers.any(|name| is_secret_header(name.as_str()))
            || self.params().iter().any(|(name, _)| is_secret_param(name) || is_a_session(name))
    }
}

impl<S: AsRef<str>> FromIterator<S> for Secrets {
    fn from_iter<I: IntoIterator<Item = S>>(values: I) -> Self {
        let mut secrets = Self::default();
        values.into_iter().for_each(|value| secrets.add(value.as_ref()));
        secrets
    }
}

fn blank_word(word: &str) -> String {
    // What closes a sentence or a quotation is not part of the URL.
    let url = word.trim_end().trim_end_matches(['\'', '"', '`', ')', ',', '.', ':']);
    let parts = UrlParts::of(url);
    let is_a_url = match parts.login {
        // This placeholder appears in our own advice on how to write a proxy's URL.
        Some("user:password") => false,
        Some(login) if login.contains(':') => true,
        _ => url.contains("://") || url.contains('/') && url.contains('?'),
    };
    if is_a_url { parts.map_secrets(|_| BLANK) + &word[url.len()..] } else { word.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_known_in_any_spelling() {
        for name in ["key", "api_key", "X-Amz-Signature", "setCookies", "own_proxy", "jsScenario"] {
            assert!(is_secret_param(name), "{name}");
        }
        for name in ["keyword", "pageToken", "session_id", "author", "wait_for", "premium_proxy"] {
            assert!(!is_secret_param(name), "{name}");
        }
        for name in ["Cookie", "Proxy-Authorization", "X-Session-Id", "x-sapi-instruction_set"] {
            assert!(is_secret_header(name), "{name}");
        }
        for name in ["Idempotency-Key", "Accept", "User-Agent", "Referer"] {
            assert!(!is_secret_header(name), "{name}");
        }
    }

    #[test]
    fn a_url_loses_its_secrets_and_nothing_else() {
        for (url, shown) in [
            ("https://me:a b@c@a.test/x", "https://***@a.test/x"),
            ("https://a.test/?Password=x&page=2", "https://a.test/?Password=***&page=2"),
            (
                "a.test/;jsessionid=1?to=http://b#id_token=2",
                "a.test/;jsessionid=***?to=http://b#id_token=***",
            ),
            ("https://a.test:8/@me?to=a@b.test&key=", "https://a.test:8/@me?to=a@b.test&key="),
        ] {
            assert_eq!(blank_url(url), shown);
        }
    }

    #[test]
    fn a_message_loses_the_secrets_of_its_urls() {
        let blank = |text| Secrets::default().blank(text);
        assert_eq!(blank("at http://me:p@ss@a.test/x now"), "at http://***@a.test/x now");
        assert_eq!(blank("me:pass@a.test:80"), "***@a.test:80");
        assert_eq!(blank("see 'http://a.test/?token=x'.\n"), "see 'http://a.test/?token=***'.\n");
        let harmless = "https://a.test:8/@me?to=a@b.test or help@a.test or @file or \
                        a://user:password@b or [data-key=x]";
        assert_eq!(blank(harmless), harmless);
    }

    #[test]
    fn a_known_value_is_found_however_it_is_escaped() {
        let secrets = Secrets::from_iter(["a/b \"c\" d\n", "short"]);
        for text in [r#"a/b "c" d"#, "a%2Fb+%22c%22+d", "a%2Fb%20%22c%22%20d", r#"a\/b \"c\" d"#] {
            assert_eq!(secrets.blank(&format!("<{text}> short")), "<***> short");
            assert_eq!(secrets.redact(text.as_bytes()), vec![b'*'; text.len()]);
        }
    }

    #[test]
    fn each_part_of_a_requests_secrets_is_known() {
        let mut request = Request::get("https://me:hush%2F-one@a.test/?sig=hush-two&q=shown-one");
        let request = request.as_mut().unwrap();
        request.add_header("cookie", b"a=1; id=hush-three").unwrap();
        request.add_header("authorization", b"Bearer hush-four").unwrap();
        request.add_header("referer", b"shown-two").unwrap();
        request.set_param("js_instructions", r##"[{"fill": ["#pin", "hush five"]}]"##);
        let echo = "hush/-one hush-two hush-three hush-four hush five shown-one shown-two";
        assert_eq!(request.secrets().blank(echo), "*** *** *** *** *** shown-one shown-two");
    }

    #[test]
    fn a_line_is_cut_where_a_secret_may_begin() {
        let safe = |line: &'static str| &line[..end_of_safe_text(line)];
        assert_eq!(safe("curl a.test -H 'X: hush'"), "curl a.test -H ");
        assert_eq!(safe("a.test/authors?keyword=x&pwd=hush"), "a.test/authors?keyword=x&pwd");
    }
}
