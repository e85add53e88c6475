//! Page checks: whether an answer is the page that was asked for.

mod content;
mod html;
mod markers;
mod rules;
mod signatures;

use http::HeaderMap;
use http::header::CONTENT_TYPE;
use xxhash_rust::xxh3::xxh3_64;

use self::content::Content;
use self::signatures::{LARGEST_BLOCK_PAGE, SIGNATURES};
use crate::policy::{Checks, Rules};
use crate::types::{Fault, Fix, Outcome, Request, Seen, Verdict};

/// Besides 2xx, the statuses under which protection services send their pages.
const REFUSALS: [u16; 7] = [401, 403, 405, 406, 429, 503, 999];

impl Checks {
    /// Lays the checks over the profile's verdict on an outcome.
    pub(crate) fn amend(
        &self,
        outcome: Outcome<'_>,
        expects_a_page: bool,
        verdict: Verdict,
    ) -> Verdict {
        let Seen::Answer { status, headers, body } = outcome.seen else { return verdict };
        let is_success = verdict.fix == Fix::Success;
        // An API's own error, with its code, says more than a signature could.
        let is_the_sites_refusal = REFUSALS.contains(&status)
            && verdict.code.is_none()
            && matches!(verdict.fault, Fault::Host | Fault::Request);
        if !(is_success || is_the_sites_refusal) {
            return verdict;
        }
        let content = Content::new(headers.get(CONTENT_TYPE), body);
        if self.detect_blocks
            && let Some(code) = SIGNATURES.recognise(status, headers, &content)
        {
            let advice = "Another price tier, proxy or provider may get past it.";
            return verdict.into_bad_page(code, "the site sent a block page", advice);
        }
        let is_a_whole_page = matches!(status, 200..=203) && expects_a_page;
        match (is_success && is_a_whole_page).then(|| self.broken_by(&content)).flatten() {
            Some(broken) => {
                Verdict { finding: Some(broken.finding), ..verdict.reject(broken.rule) }
            }
            None => verdict,
        }
    }

    /// How many bytes the checks read of a body that has this start and this length.
    pub(crate) fn bytes_read(&self, headers: &HeaderMap, start: &[u8], length: usize) -> usize {
        if !Content::new(headers.get(CONTENT_TYPE), start).is_text() {
            start.len()
        } else if self.has_rules() || self.detect_blocks && length <= LARGEST_BLOCK_PAGE {
            length
        } else {
            0
        }
    }
}

/// For a store of pages, which judges them again when the checks change.
#[doc(hidden)]
impl Rules {
    /// Stands for the checks of all hosts, and the signatures' version. None if there are none.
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

    /// The rule that a stored successful answer breaks today. `earlier` is the one that it broke.
    pub fn check_again(
        &self,
        request: &Request,
        stored: Outcome<'_>,
        earlier: Option<&str>,
    ) -> Option<String> {
        let checks = &self.tuning(self.scope_of(request.host())).checks;
        // The header that gave it away was not stored.
        let by_header = earlier.filter(|it| checks.detect_blocks && signatures::is_by_header(it));
        let by_body = || checks.amend(stored, request.expects_a_page(), Verdict::success()).code;
        by_header.map(str::to_owned).or_else(by_body)
    }

    /// Whether a bad page can have this code.
    pub fn is_page_check(code: &str) -> bool {
        rules::NAMES.contains(&code) || SIGNATURES.has_code(code)
    }
}
