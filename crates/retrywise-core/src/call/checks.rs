//! What a call's page checks need of its request, and what a driver may ask of them.

use super::Call;
use crate::classify::{PageUrl, Wanted};
use crate::policy::Checks;
use crate::types::{Fix, Outcome, Request, RequestError, Verdict};

impl Call {
    pub(crate) fn change_url(&mut self, change: impl FnOnce(PageUrl) -> PageUrl) {
        self.url = self.url.take().map(change);
    }

    /// Refuses a translated request if it asks for a format that a check or a field cannot read.
    pub(crate) fn check_selectors(&self, request: &Request) -> Result<(), RequestError> {
        self.check_fields(request)?;
        let setting = self.tuning().checks.selector_setting().filter(|_| self.terms.expects_a_page);
        let Some(setting) = setting else { return Ok(()) };
        let conversion = self.rules.provider().conversion(request);
        conversion.map_or(Ok(()), |conversion| Err(RequestError::NotHtml { setting, conversion }))
    }

    fn check_fields(&self, request: &Request) -> Result<(), RequestError> {
        let (Some(reader), provider) = (&self.fields, self.rules.provider()) else { return Ok(()) };
        let Some(conversion) = provider.conversion(request) else { return Ok(()) };
        let is_markdown = provider
            .markdown_param()
            .is_some_and(|(name, value)| conversion == format!("{name}={value}"));
        reader.set.first_unreadable(!is_markdown).map_or(Ok(()), |(field, needs)| {
            Err(RequestError::UnreadableField { field: field.to_owned(), needs, conversion })
        })
    }

    /// Whether the built-in checks find this page bad or missing, even if the policy has them off.
    pub(crate) fn is_junk(&self, page: Outcome<'_>) -> bool {
        let checks = Checks { detect_blocks: true, ..Checks::default() };
        let success = Verdict { is_direct: !self.rules.provider().is_api(), ..Verdict::success() };
        checks.amend(page, Wanted { fields: None, links: None, ..self.wanted() }, success).fix
            != Fix::Success
    }

    pub(crate) fn wanted(&self) -> Wanted<'_> {
        Wanted {
            is_a_page: self.terms.expects_a_page,
            url: self.url.as_ref(),
            fields: self.fields.as_deref(),
            links: self.links.as_deref(),
        }
    }
}
