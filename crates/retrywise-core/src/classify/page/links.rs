//! Reads the links that a job is to follow. The site wrote them, so none may lead off it.

use std::collections::HashSet;

use dom_query::NodeRef;
use url::{Position, Url};
use xxhash_rust::xxh3::xxh3_64;

use super::content::Content;
use super::fields::base_url;
use crate::classify::outputs;
use crate::policy::{Checks, Rules, Selector};
use crate::types::secrets::{BLANK, blank_url, is_secret_header};
use crate::types::{Links, Outcome, Request, Seen, Site};

/// Raise this when the same page and selectors give other links, so that jobs read their pages
/// again.
const RULES_VERSION: u32 = 1;
/// The most bytes of one page's links together.
const MOST_BYTES: usize = 16 << 20;

/// Query parameters that only tell a site where its visitor came from.
const TRACKING: [&str; 21] = [
    "_fid",
    "_ga",
    "_gl",
    "_pos",
    "_psq",
    "_sid",
    "_ss",
    "dclid",
    "fbclid",
    "gad_source",
    "gbraid",
    "gclid",
    "igshid",
    "mc_cid",
    "mc_eid",
    "msclkid",
    "srsltid",
    "ttclid",
    "twclid",
    "wbraid",
    "yclid",
];
/// Prefixes of more such tracking parameters.
const TRACKING_FAMILIES: [&str; 2] = ["utm_", "mtm_"];

/// What to follow from one request's page.
#[derive(Clone, Debug)]
pub(crate) struct LinkReader {
    selectors: Vec<Selector>,
    /// The request's URL, with any login.
    url: Url,
    /// The request has a cookie or a token, which each link's request will have too.
    has_secrets: bool,
}

impl LinkReader {
    /// None if there is nothing to follow.
    pub(crate) fn new(selectors: &[Selector], request: &Request) -> Option<Self> {
        if selectors.is_empty() || !request.expects_a_page() {
            return None;
        }
        Some(Self {
            selectors: selectors.to_vec(),
            url: Url::parse(request.url()).ok()?,
            has_secrets: request.headers().keys().any(|name| is_secret_header(name.as_str())),
        })
    }

    /// The page's links. None if the answer has no page to read, as with a 304.
    pub(super) fn read(
        &self,
        answer: Outcome<'_>,
        page: &Content<'_>,
        checks: &Checks,
    ) -> Option<Links> {
        let Seen::Answer { status: 200..=203, .. } = answer.seen else { return None };
        if answer.is_unread || !page.is_document() {
            return Some(Links::default());
        }
        let here = Url::parse(&blank_url(answer.final_url.unwrap_or(self.url.as_str()))).ok();
        let base = base_url(page.tree(), here.as_ref());
        let itself = here.and_then(|here| self.link(here.as_str(), None));
        let (mut seen, mut bytes) = (HashSet::<String>::from_iter(itself), 0);
        let mut by_selector = Vec::new();
        for css in self.selectors.iter().flat_map(Selector::each) {
            let (elements, bytes_before) = (page.tree().select(&css.matcher), bytes);
            let links = elements.filter_map(|element| self.link(&href(element)?, base.as_ref()));
            let within_the_limit = links.take_while(|link| {
                bytes += link.len();
                bytes <= MOST_BYTES
            });
            let urls = within_the_limit.filter(|link| seen.insert(link.clone())).collect();
            by_selector.extend((bytes > bytes_before).then(|| (css.text.clone(), urls)));
        }
        let links = Links { by_selector: by_selector.into(), is_spared: false };
        Some(Links { is_spared: !links.is_empty() && checks.lacking_from(page).is_some(), ..links })
    }

    /// The URL to ask for, if this link may be followed.
    fn link(&self, href: &str, base: Option<&Url>) -> Option<String> {
        let mut url = Url::options().base_url(base).parse(href).ok()?;
        if !Site::has_both(&self.url, &url) || self.has_secrets && !self.may_have_secrets(&url) {
            return None;
        }
        let is_its_origin = url.origin() == self.url.origin();
        url.set_username(if is_its_origin { self.url.username() } else { "" }).ok()?;
        url.set_password(self.url.password().filter(|_| is_its_origin)).ok()?;
        if !url.fragment().is_some_and(|route| route.starts_with(['/', '!'])) {
            url.set_fragment(None);
        }
        let pairs = url.query().unwrap_or_default().split('&');
        let query = pairs.filter(|pair| !is_tracking(pair)).collect::<Vec<_>>().join("&");
        url.set_query(Some(&*query).filter(|query| !query.is_empty()));
        // Drop a link that has inherited a blanked secret from the page's own URL.
        (!url[Position::BeforePath..].contains(BLANK)).then(|| url.into())
    }

    /// Secrets go only to the host that they were given for, and never with less encryption.
    fn may_have_secrets(&self, url: &Url) -> bool {
        let [own, other] =
            [&self.url, url].map(|url| url.host_str().map(|host| host.trim_start_matches("www.")));
        own == other && (url.scheme() == "https" || self.url.scheme() == "http")
    }
}

/// An element's own link, or else the first inside it, as in a product's card.
fn href(element: NodeRef<'_>) -> Option<String> {
    /// A bound on the search, since cards nested in cards would be searched once for each.
    const MOST_SEARCHED: usize = 200;
    let inside = || {
        let nodes = element.descendants_it().take(MOST_SEARCHED);
        nodes.filter(|node| node.has_name("a")).find_map(|link| link.attr("href"))
    };
    element.attr("href").or_else(inside).map(|href| href.to_string())
}

fn is_tracking(pair: &str) -> bool {
    let name = pair.split('=').next().unwrap_or(pair).to_ascii_lowercase();
    TRACKING.contains(&&*name) || TRACKING_FAMILIES.iter().any(|start| name.starts_with(start))
}

/// For a job, which reads its pages again when the selectors change.
impl Rules {
    /// A digest of all hosts' link selectors and of the rules for reading. None if nothing is
    /// followed.
    pub fn links_digest(&self) -> Option<u64> {
        let hosts = self
            .hosts()
            .filter(|(host, own)| own.checks.follow != self.inherited(host).checks.follow);
        let scopes = [("", self.overall())].into_iter().chain(hosts);
        let lines = scopes.flat_map(|(host, tuning)| {
            tuning.checks.follow.iter().map(move |css| format!("\n{host} {}", css.text))
        });
        let lines: String = lines.collect();
        (!lines.is_empty()).then(|| xxh3_64(format!("{RULES_VERSION}{lines}").as_bytes()))
    }

    /// The selectors of the links to follow from this host's pages.
    pub fn follows(&self, host: &str) -> impl Iterator<Item = &str> {
        let selectors = self.tuning(self.scope_of(host)).checks.follow.iter();
        selectors.flat_map(Selector::each).map(|css| &*css.text)
    }

    /// The links of a stored good page, as its fetch would read them today.
    pub fn read_links(&self, request: &Request, stored: Outcome<'_>) -> Option<Links> {
        let checks = &self.tuning(self.scope_of(request.host())).checks;
        let reader = LinkReader::new(&checks.follow, request)?;
        let Seen::Answer { headers, body, .. } = stored.seen else { return None };
        let within = outputs::page_within(headers, body);
        let (headers, body) =
            within.as_ref().map_or((headers, body), |(headers, page)| (headers, page));
        reader.read(stored, &Content::new(headers, body), checks)
    }
}
