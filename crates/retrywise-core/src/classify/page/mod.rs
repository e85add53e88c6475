//! Page checks: whether an answer is the page that was asked for, a missing page or a bad one.

mod content;
mod fields;
mod hollow;
mod items;
mod links;
mod markers;
mod redirect;
mod rules;
mod shape;
mod signatures;
mod tree;

use std::cell::LazyCell;

use http::HeaderMap;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use xxhash_rust::xxh3::xxh3_64;

use self::content::Content;
pub(crate) use self::fields::FieldReader;
pub(crate) use self::links::LinkReader;
pub(crate) use self::redirect::PageUrl;
use self::redirect::Redirect;
use self::rules::Finding;
use self::signatures::{LARGEST_BLOCK_PAGE, SIGNATURES};
use super::outputs;
use crate::policy::{Checks, Rules};
use crate::types::{Fault, Fields, Fix, Outcome, REDIRECTED_HOME, Request, Seen, Shape, Verdict};

/// A smaller page is checked in about the time that it takes to hand it to another thread.
const SMALL_PAGE: usize = 4 << 10;

/// A kind of bad page that is known without any rule of the user's.
#[derive(Clone, Copy)]
struct Bad {
    code: &'static str,
    meaning: &'static str,
    advice: &'static str,
}

const WENT_HOME: &str = "the page is missing, as the site redirected to its home page";
const GET_PAST_IT: &str = "Another price tier, proxy or provider may get past it.";
const EMPTY: Bad = Bad { code: "empty", meaning: "the page is empty", advice: GET_PAST_IT };
const JS_SHELL: Bad = Bad {
    code: "js_shell",
    meaning: "the page is an empty JavaScript shell",
    advice: "It takes a browser to fill it: use js_render, or escalate.",
};
const REFRESH_STUB: Bad = Bad {
    code: "refresh_stub",
    meaning: "the page only sends the browser on",
    advice: "Ask for the URL that it names, or use js_render.",
};
const LOGIN_WALL: Bad = Bad {
    code: "login_wall",
    meaning: "the site redirected to its login page",
    advice: "Send a session's cookies, or try another price tier or proxy.",
};
const CONSENT_WALL: Bad = Bad {
    code: "consent_wall",
    meaning: "the site redirected to its consent page",
    advice: "Send its consent cookie, or use a proxy in another country.",
};
const NO_FIELDS: Bad = Bad {
    code: "no_fields",
    meaning: "the page has lost the fields that it had",
    advice: "After a redesign, give the fields new sources. If it is withdrawn, use missing_text.",
};
const BUILT_IN: [Bad; 6] = [EMPTY, JS_SHELL, REFRESH_STUB, LOGIN_WALL, CONSENT_WALL, NO_FIELDS];

/// Rejects a refreshed page that has lost its old fields: it is a maintenance page, a wall or a
/// redesign.
pub(crate) fn insist_on_fields(verdict: Verdict, old: Option<&Fields>) -> Verdict {
    match verdict.fields.as_ref().zip(old) {
        Some((new, old)) if new.have_lost_all_of(old) => without_fields(verdict),
        _ => verdict,
    }
}

fn without_fields(verdict: Verdict) -> Verdict {
    let Bad { code, meaning, advice } = NO_FIELDS;
    Verdict { fields: None, links: None, ..verdict.into_bad_page(code.to_owned(), meaning, advice) }
}

/// What the checks need to know of the request.
#[derive(Clone, Copy)]
pub(crate) struct Wanted<'a> {
    /// A successful answer is a page, to which the user's own rules apply.
    pub(crate) is_a_page: bool,
    pub(crate) url: Option<&'a PageUrl>,
    /// What to read from a good page, while its tree is at hand.
    pub(crate) fields: Option<&'a FieldReader>,
    pub(crate) links: Option<&'a LinkReader>,
}

/// Why the checks reject an answer.
enum Objection {
    BuiltIn(Bad),
    UsersRule(Finding),
    Missing(Finding),
}

impl Checks {
    /// Lays the checks over the profile's verdict on an outcome.
    pub(crate) fn amend(
        &self,
        outcome: Outcome<'_>,
        wanted: Wanted<'_>,
        verdict: Verdict,
    ) -> Verdict {
        let Seen::Answer { status, headers, body } = outcome.seen else { return verdict };
        let within = outputs::page_within(headers, body);
        let (headers, body) =
            within.as_ref().map_or((headers, body), |(headers, page)| (headers, page));
        let page = Outcome { seen: Seen::Answer { status, headers, body }, ..outcome };
        let mut content = Content::new(headers, body);
        content.has_no_marker = outcome.is_screened && within.is_none() && body.len() > SMALL_PAGE;
        let links = LazyCell::new(|| wanted.links?.read(outcome, &content, self));
        let is_a_list = || links.as_ref().is_some_and(|links| !links.is_empty());
        match self.objection(page, &content, wanted, &verdict, is_a_list) {
            None => {
                let is_good = verdict.fix == Fix::Success;
                let reader = wanted.fields.filter(|_| is_good);
                let fields = reader.and_then(|reader| reader.read(outcome, &content));
                let links = if is_good { (*links).clone() } else { None };
                Verdict { shape: Shape::of_size(body.len()), fields, links, ..verdict }
            }
            Some(Objection::Missing(Finding { code, words })) => verdict.into_missing(code, words),
            Some(Objection::UsersRule(Finding { code, words })) => Verdict {
                finding: Some(words.into()),
                shape: content.shape(),
                ..verdict.reject(code)
            },
            Some(Objection::BuiltIn(Bad { code, meaning, advice })) => Verdict {
                is_built_in: true,
                shape: Shape::of_size(body.len()),
                ..verdict.into_bad_page(code.to_owned(), meaning, advice)
            },
        }
    }

    /// Runs the checks in order: a block outranks a 404, and a missing page outranks the user's
    /// rules.
    fn objection(
        &self,
        outcome: Outcome<'_>,
        content: &Content<'_>,
        wanted: Wanted<'_>,
        verdict: &Verdict,
        is_a_list: impl Fn() -> bool,
    ) -> Option<Objection> {
        let Seen::Answer { status, headers, .. } = outcome.seen else { return None };
        let is_success = verdict.fix == Fix::Success;
        // An API's own error, with its code, says more than a signature could.
        let is_the_sites = is_success
            || verdict.is_missing()
            || verdict.code.is_none() && matches!(verdict.fault, Fault::Host | Fault::Request);
        if self.detect_blocks
            && is_the_sites
            && let Some(code) = SIGNATURES.recognise(status, headers, content)
        {
            let meaning = "the site sent a block page";
            return Some(Objection::BuiltIn(Bad { code, meaning, advice: GET_PAST_IT }));
        }
        if !(is_success && matches!(status, 200..=203)) {
            return None;
        }
        if !wanted.is_a_page {
            // A site's own block page stands in front of its sitemaps too.
            return content.is_html().then(|| self.rejects(content))?.map(Objection::UsersRule);
        }
        let url = wanted.url.filter(|_| self.detect_blocks);
        let content = Some(content).filter(|_| !outcome.is_unread);
        if let Some(redirect) = url.and_then(|url| Redirect::new(url, outcome.final_url)) {
            if let Some(wall) = redirect.wall(content) {
                return Some(Objection::BuiltIn(wall));
            } else if redirect.leads_home() {
                let words = WENT_HOME.into();
                return Some(Objection::Missing(Finding { code: REDIRECTED_HOME, words }));
            }
        }
        let content = content?;
        let hollow = || match url? {
            // A 202 says that the page is not ready, and need not have a body.
            _ if status != 200 => None,
            url if content.is_blank() => {
                should_have_a_body(url, headers, content, verdict.is_direct).then_some(EMPTY)
            }
            url => content
                .hollow()
                .filter(|bad| !(url.follows_refreshes && bad.code == REFRESH_STUB.code)),
        };
        (self.shows_missing(content).map(Objection::Missing))
            .or_else(|| hollow().map(Objection::BuiltIn))
            .or_else(|| self.broken_by(content, is_a_list).map(Objection::UsersRule))
    }

    /// How many bytes the checks and the fields read of a body that has this start and this length.
    pub(crate) fn bytes_read(
        &self,
        headers: &HeaderMap,
        start: &[u8],
        length: usize,
        wanted: Wanted<'_>,
    ) -> usize {
        if !Content::new(headers, start).is_text() {
            start.len()
        } else if self.has_rules()
            || wanted.fields.is_some()
            || self.detect_blocks && length <= LARGEST_BLOCK_PAGE
        {
            length
        } else {
            0
        }
    }

    /// Whether checking this body may take a parse that is too long for an event loop.
    pub(crate) fn are_slow_for(
        &self,
        headers: &HeaderMap,
        body: &[u8],
        wanted: Wanted<'_>,
    ) -> bool {
        let content = Content::new(headers, body);
        let is_suspect = || content.may_be_hollow() || SIGNATURES.has_a_marker(&content);
        body.len() > SMALL_PAGE
            && content.is_text()
            && (self.has_rules() || wanted.fields.is_some() || self.detect_blocks && is_suspect())
    }
}

/// Whether an empty answer should have been HTML. Some APIs call everything `text/plain`.
fn should_have_a_body(
    url: &PageUrl,
    headers: &HeaderMap,
    content: &Content<'_>,
    is_direct: bool,
) -> bool {
    let is_unlabelled = !headers.contains_key(CONTENT_TYPE) && headers.contains_key(CONTENT_LENGTH);
    let may_be_html = is_unlabelled || !is_direct && content.is_labelled(&["text/plain"]);
    (content.is_labelled(&["html"]) || may_be_html) && !url.is_a_data_file()
}

/// For a store of pages, which judges them again when the checks change.
impl Rules {
    /// A digest of all hosts' checks and of the signatures' version. None if there are no checks.
    pub fn checks_digest(&self) -> Option<u64> {
        let overall = &self.overall().checks;
        let mut scopes = vec![("", overall)];
        if self.hosts().any(|(_, tuning)| tuning.checks != *overall) {
            scopes.extend(self.hosts().map(|(host, tuning)| (host, &tuning.checks)));
        }
        let has_any = scopes.iter().any(|(_, checks)| **checks != Checks::default());
        let lines = scopes.iter().map(|(host, checks)| format!("\n{host} {}", checks.describe()));
        let text = format!("{}{}", SIGNATURES.version, lines.collect::<String>());
        has_any.then(|| xxh3_64(text.as_bytes()))
    }

    /// Whether the user has given any host a check of their own.
    pub fn has_own_checks(&self) -> bool {
        self.overall().checks.has_rules() || self.hosts().any(|(_, host)| host.checks.has_rules())
    }

    /// The present checks' verdict on a stored successful answer. `earlier` is the rule that it
    /// broke before, if any.
    pub fn check_again(
        &self,
        request: &Request,
        stored: Outcome<'_>,
        earlier: Option<&str>,
    ) -> Verdict {
        let checks = &self.tuning(self.scope_of(request.host())).checks;
        let success = Verdict { is_direct: !self.provider().is_api(), ..Verdict::success() };
        // Keep an earlier verdict whose evidence was not stored: a header, or the final URL.
        let is_by_redirect =
            |code| [REDIRECTED_HOME, LOGIN_WALL.code, CONSENT_WALL.code].contains(&code);
        let stands = |code| {
            signatures::is_by_header(code) || is_by_redirect(code) && stored.final_url.is_none()
        };
        match earlier.filter(|&code| checks.detect_blocks && stands(code)) {
            Some(REDIRECTED_HOME) => success.into_missing(REDIRECTED_HOME, WENT_HOME.into()),
            Some(code) => Verdict { is_built_in: true, ..success.reject(code) },
            None => {
                let url = PageUrl::of(request);
                let links = LinkReader::new(&checks.follow, request);
                let wanted = Wanted {
                    is_a_page: request.expects_a_page(),
                    url: url.as_ref(),
                    fields: None,
                    links: links.as_ref(),
                };
                let verdict = checks.amend(stored, wanted, success);
                let had_none = checks.insist_on_fields() && earlier == Some(NO_FIELDS.code);
                if had_none && verdict.code.is_none() { without_fields(verdict) } else { verdict }
            }
        }
    }

    /// Whether a bad or a missing page can have this code.
    pub fn is_page_check(code: &str) -> bool {
        rules::CODES.contains(&code)
            || Verdict::MISSING_CODES.contains(&code)
            || BUILT_IN.iter().any(|bad| bad.code == code)
            || SIGNATURES.has_code(code)
    }
}
