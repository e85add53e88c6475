//! Where a request goes: HTTP or HTTPS, with no user or password.

use std::error::Error;
use std::sync::OnceLock;

use http::header::AUTHORIZATION;
use http::{HeaderMap, Uri};
use url::Url;

use super::request::Login;

pub(super) struct Target {
    uri: Uri,
    origin: String,
    /// Only a new connection and a redirect need it, and parsing it is a tenth of a try's work.
    url: OnceLock<Url>,
}

impl Target {
    /// Reads a URL as a browser would.
    pub(super) fn parse(url: &str, headers: &mut HeaderMap) -> Result<Self, Box<dyn Error>> {
        Self::new(Url::parse(url)?, headers)
    }

    /// The URL's user and password become an `Authorization` header, unless there is one.
    pub(super) fn new(mut url: Url, headers: &mut HeaderMap) -> Result<Self, Box<dyn Error>> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err("it is not an http:// or https:// URL".into());
        }
        if let Some(login) = Login::of(&url) {
            headers.entry(AUTHORIZATION).or_insert_with(|| login.basic());
            // These fail only for a URL with no host, which has no login either.
            let _ = (url.set_password(None), url.set_username(""));
        }
        Ok(Self::of(url.as_str().parse()?, url.into()))
    }

    /// For an HTTP URL that [`Url`] has written, with any query added.
    pub(super) fn normalised(url: String, headers: &mut HeaderMap) -> Result<Self, Box<dyn Error>> {
        if url.contains('@') || !url.is_ascii() {
            return Self::parse(&url, headers);
        }
        Ok(Self::of(url.try_into()?, OnceLock::new()))
    }

    fn of(uri: Uri, url: OnceLock<Url>) -> Self {
        let authority = uri.authority().map_or("", |authority| authority.as_str());
        let origin = [uri.scheme_str().unwrap_or_default(), "://", authority].concat();
        Self { uri, origin, url }
    }

    pub(super) fn uri(&self) -> &Uri {
        &self.uri
    }

    pub(super) fn url(&self) -> &Url {
        self.url.get_or_init(|| self.uri.to_string().parse().expect("only its query is new"))
    }

    /// The scheme, host and port.
    pub(super) fn origin(&self) -> &str {
        &self.origin
    }

    /// The host and port.
    pub(super) fn authority(&self) -> &str {
        self.uri.authority().map_or("", |authority| authority.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_normalised_url_goes_where_a_parsed_one_does() {
        for base in ["https://api.test/v1/", "http://[::1]:8080/", "http://me:secret@api.test/"] {
            for query in ["", "?url=https%3A%2F%2Fa.test%2F", "?url=https://a.test/@é", "?a#b"] {
                let url = format!("{base}{query}");
                let (mut ours, mut theirs) = (HeaderMap::new(), HeaderMap::new());
                let parsed = Target::parse(&url, &mut theirs).unwrap();
                let taken = Target::normalised(url, &mut ours).unwrap();
                assert_eq!((taken.uri(), taken.origin()), (parsed.uri(), parsed.origin()));
                assert_eq!((taken.url().origin(), ours), (parsed.url().origin(), theirs));
            }
        }
    }
}
