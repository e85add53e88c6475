//! What a call's page checks need of its request, and what a driver may ask of them.

use http::HeaderMap;

use super::Call;
use crate::classify::{PageUrl, Wanted};
use crate::policy::Checks;
use crate::types::{Fix, Outcome, Request, RequestError, Verdict};

impl Call {
    /// For a driver whose HTTP library follows redirects with a call for each: the URL of the GET
    /// that led to this one.
    #[must_use]
    #[doc(hidden)]
    pub fn redirected_from(self, first: &str) -> Self {
        Self { url: self.url.map(|url| url.redirected_from(first)), ..self }
    }

    /// For a driver that follows a `<meta>` refresh, to which a stub is only another redirect.
    #[must_use]
    #[doc(hidden)]
    pub fn following_refreshes(self) -> Self {
        Self { url: self.url.map(PageUrl::following_refreshes), ..self }
    }

    /// Whether its host's checks have a selector, and so need the page as HTML.
    #[doc(hidden)]
    pub fn needs_html(&self) -> bool {
        self.tuning().checks.selector_setting().is_some()
    }

    /// Refuses a request, in its provider's words, whose answer no selector could match.
    #[doc(hidden)]
    pub fn check_selectors(&self, request: &Request) -> Result<(), RequestError> {
        let setting = self.tuning().checks.selector_setting().filter(|_| self.terms.expects_a_page);
        let Some(setting) = setting else { return Ok(()) };
        let conversion = self.rules.provider().conversion(request);
        conversion.map_or(Ok(()), |conversion| Err(RequestError::NotHtml { setting, conversion }))
    }

    /// Whether judging this answer may take too long for an event loop: it parses a large page.
    #[doc(hidden)]
    pub fn is_slow_to_judge(&self, headers: &HeaderMap, body: &[u8]) -> bool {
        // The page in an envelope is not known until that is opened.
        const LARGE_ENVELOPE: usize = 64 << 10;
        self.terms.is_wrapped && body.len() > LARGE_ENVELOPE
            || self.tuning().checks.are_slow_for(headers, body)
    }

    /// Whether the built-in checks find this page bad or missing, even if the policy has them off.
    #[doc(hidden)]
    pub fn is_junk(&self, page: Outcome<'_>) -> bool {
        let checks = Checks { detect_blocks: true, ..Checks::default() };
        let success = Verdict { is_direct: !self.rules.provider().is_api(), ..Verdict::success() };
        checks.amend(page, self.wanted(), success).fix != Fix::Success
    }

    pub(super) fn wanted(&self) -> Wanted<'_> {
        Wanted { is_a_page: self.terms.expects_a_page, url: self.url.as_ref() }
    }
}
