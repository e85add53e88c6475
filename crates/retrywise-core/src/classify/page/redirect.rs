//! Decides what a redirect means: nothing, a withdrawn page, or a login or consent wall.

use std::fmt;
use std::sync::Arc;

use http::Method;
use url::Url;

use super::content::Content;
use super::signatures::LITTLE_TEXT;
use super::{Bad, CONSENT_WALL, LOGIN_WALL};
use crate::types::Request;

/// Path segments, without any extension, that name a site's home page.
const INDEXES: [&str; 8] =
    ["index", "default", "home", "homepage", "main", "start", "startseite", "welcome"];
/// Languages and countries that commonly head a path. `/tv` and `/pc` are a shop's departments.
const LOCALES: &str = "ar at au be bg br ca ch cn cs cz da de dk el en es et eu fi fr gb gr he hi \
    hk hr hu id ie in int it ja jp ko kr lt lv mx nb nl no nz pl pt ro ru se sg sk sl sv th tr tw \
    ua uk us vi za zh";
/// Parameters by which `/` or `/index.php` names a page.
const PAGE_PARAMS: [&str; 8] = ["id", "p", "pid", "sku", "item", "product", "productid", "title"];
/// Prefixes of the query parameters that do not make a home page a different page.
const IDLE_PARAMS: [&str; 10] =
    ["utm_", "ref", "from", "source", "redirect", "lang", "locale", "country", "error", "notfound"];
/// Path segments and subdomains that name a login page, in lower case and with letters only.
#[rustfmt::skip]
const LOGINS: [&str; 14] = [
    "login", "logon", "signin", "signon", "sso", "authorize", "authwall", "servicelogin", "wplogin",
    "anmelden", "anmeldung", "connexion", "iniciarsesion", "inloggen",
];
const CONSENTS: [&str; 7] = [
    "consent",
    "collectconsent",
    "cookieconsent",
    "cookiewall",
    "privacygate",
    "guce",
    "zustimmung",
];

/// The URL of a GET for a page, as far as the checks need the request.
#[derive(Clone)]
pub(crate) struct PageUrl {
    url: Arc<str>,
    /// The URL that was first asked for, if this request only follows a redirect.
    first: Option<Arc<str>>,
    pub(super) follows_refreshes: bool,
}

impl PageUrl {
    /// None for a sitemap, and for any method but GET, since a form may well redirect home or
    /// answer nothing.
    pub(crate) fn of(request: &Request) -> Option<Self> {
        (request.method() == Method::GET && !request.is_sitemap()).then(|| Self {
            url: request.url().into(),
            first: None,
            follows_refreshes: false,
        })
    }

    pub(crate) fn redirected_from(self, first: &str) -> Self {
        Self { first: Some(first.into()), ..self }
    }

    pub(crate) fn following_refreshes(self) -> Self {
        Self { follows_refreshes: true, ..self }
    }

    /// Whether the URL is for a file such as `robots.txt`, which may rightly be empty.
    pub(super) fn is_a_data_file(&self) -> bool {
        let path = self.url.split(['?', '#']).next().unwrap_or_default();
        [".txt", ".csv", ".json", ".js", ".css", ".log"].iter().any(|ending| path.ends_with(ending))
    }
}

/// Leaves out the URL, which may hold a secret.
impl fmt::Debug for PageUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PageUrl")
    }
}

pub(super) struct Redirect {
    from: Url,
    to: Url,
}

impl Redirect {
    /// None if the request ended where it began.
    pub(super) fn new(
        PageUrl { url, first, .. }: &PageUrl,
        final_url: Option<&str>,
    ) -> Option<Self> {
        let (asked, final_url) = (&**first.as_ref().unwrap_or(url), final_url.unwrap_or(url));
        let from = Url::parse(Some(asked).filter(|&asked| asked != final_url)?).ok()?;
        let to = from.join(final_url).ok()?;
        Some(Self { from, to })
    }

    /// Whether a deep URL has ended at its own site's home page.
    pub(super) fn leads_home(&self) -> bool {
        let Self { from, to } = self;
        let is_home = segments(to).all(|segment| is_index(segment) || is_known_locale(segment))
            && to.query_pairs().all(|(name, _)| is_idle(&name))
            && to.fragment().is_none_or(|route| route.trim_matches(['/', '!']).is_empty());
        let is_deep = !segments(from).all(|segment| is_index(segment) || may_be_a_locale(segment))
            || from.query_pairs().any(|(name, _)| names_a_page(&name));
        // Signing in or out ends at the home page by design.
        let is_an_action = is_named(from, &LOGINS) || is_named(from, &["logout", "signout"]);
        is_home && is_deep && !is_an_action && site(from) == site(to)
    }

    /// The wall that the redirect ended at, if any. `content` is None for a page that was not read.
    pub(super) fn wall(&self, content: Option<&Content<'_>>) -> Option<Bad> {
        let Self { from, to } = self;
        if (site(from), from.path()) == (site(to), to.path()) {
            return None;
        }
        let is_new = |names| is_named(to, names) && !is_named(from, names);
        let leads_back =
            from.path().len() > 1 && to.query_pairs().any(|(_, value)| value.contains(from.path()));
        let page = content.filter(|content| content.is_document());
        let is_short = || page.is_some_and(|page| page.shown().text.chars().count() <= LITTLE_TEXT);
        let asks_for_a_password = || page.is_some_and(Content::has_a_password_field);

        if is_new(&CONSENTS[..]) && (leads_back || is_short()) {
            Some(CONSENT_WALL)
        } else if is_new(&LOGINS[..]) {
            (leads_back || is_short() || asks_for_a_password()).then_some(LOGIN_WALL)
        } else {
            let is_a_wall = leads_back && asks_for_a_password() && is_short();
            (is_a_wall && !is_named(from, &LOGINS)).then_some(LOGIN_WALL)
        }
    }
}

impl Content<'_> {
    fn has_a_password_field(&self) -> bool {
        self.tree().nodes().any(|node| {
            node.has_name("input")
                && node.attr("type").is_some_and(|kind| kind.eq_ignore_ascii_case("password"))
        })
    }
}

fn segments(url: &Url) -> impl Iterator<Item = &str> {
    url.path().split('/').filter(|segment| !segment.is_empty())
}

/// The host, less a subdomain that only picks an edition.
fn site(url: &Url) -> &str {
    let host = url.host_str().unwrap_or_default();
    ["www.", "m."].iter().find_map(|edition| host.strip_prefix(edition)).unwrap_or(host)
}

/// Normalises a path segment, such as `Sign-In.aspx` to `signin`.
fn word(segment: &str) -> String {
    let stem = segment.split(['.', ';']).next().unwrap_or_default();
    stem.replace(['-', '_'], "").to_ascii_lowercase()
}

fn is_named(url: &Url, names: &[&str]) -> bool {
    let subdomain = url.host_str().filter(|host| host.matches('.').count() > 1);
    subdomain.into_iter().chain(segments(url)).any(|part| names.contains(&&*word(part)))
}

fn is_index(segment: &str) -> bool {
    INDEXES.contains(&&*word(segment))
}

/// Whether a segment looks like a locale, such as `en`, `en-GB` or `de_de.html`.
fn may_be_a_locale(segment: &str) -> bool {
    let stem = segment.split('.').next().unwrap_or_default();
    let is_a_code =
        |part: &str| part.len() == 2 && part.bytes().all(|byte| byte.is_ascii_alphabetic());
    stem.splitn(2, ['-', '_']).all(is_a_code) || is_known_locale(segment)
}

fn is_known_locale(segment: &str) -> bool {
    let stem = segment.split('.').next().unwrap_or_default().to_ascii_lowercase();
    stem.splitn(2, ['-', '_']).all(|part| LOCALES.split(' ').any(|known| known == part))
}

fn is_idle(param: &str) -> bool {
    IDLE_PARAMS.iter().any(|start| param.to_ascii_lowercase().starts_with(start))
}

fn names_a_page(param: &str) -> bool {
    let param = param.to_ascii_lowercase();
    PAGE_PARAMS.contains(&&*param) || param.ends_with("_id") && !is_idle(&param)
}
