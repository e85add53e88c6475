//! Reads an API's answer, and tests it against the conditions in a profile's tables.

use http::HeaderMap;

use super::document::Document;
use super::envelope::{Unreadable, Unwrapped, Wrapped};
use crate::profile::Terms;
use crate::profile::schema::{Profile, Reporting, Test};
use crate::profile::values::Header;
use crate::types::{PlanSlots, scaled};

/// A body longer than this is a page, not an error document.
const MAX_ERROR_BODY: usize = 64 * 1024;

/// What an answer says that it cost.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reported {
    Nothing,
    Free,
    Credits(u64),
    Money,
}

/// The API's own answer.
pub(super) struct Answer<'a> {
    pub(super) status: u16,
    pub(super) headers: &'a HeaderMap,
    /// The body, unless it is a page.
    error: &'a [u8],
    /// The fields of an error or an envelope.
    document: Document<'a>,
    pub(super) code: Option<String>,
    pub(super) reported: Reported,
    pub(super) terms: &'a Terms,
    /// The answer should be an envelope, with the site's answer inside.
    pub(super) is_an_envelope: bool,
    /// The site's answer, if it can be read from the envelope.
    pub(super) inside: Option<Unwrapped>,
    /// Why the envelope cannot be read.
    pub(super) unreadable: Option<Unreadable>,
}

impl<'a> Answer<'a> {
    pub(super) fn read(
        profile: &'a Profile,
        terms: &'a Terms,
        status: u16,
        headers: &'a HeaderMap,
        body: &'a [u8],
        download: Option<&[u8]>,
    ) -> Self {
        let is_2xx = (200..300).contains(&status);
        let error = if is_2xx || body.len() > MAX_ERROR_BODY { &[] } else { body };
        let envelope = profile.envelope.as_ref().filter(|_| terms.is_wrapped);
        // An error may have a whole page in it too.
        let is_json = envelope.is_some_and(|envelope| envelope.status_header.is_none());
        let document = Document::read(if is_json { body } else { error }, profile.paths());
        let (reporting, envelope) = (&profile.answer, envelope.filter(|_| is_2xx));
        let wrapped =
            Wrapped { headers, body, document: &document, download, outputs: &terms.outputs };
        let (inside, unreadable) = match envelope.map(|envelope| envelope.open(reporting, &wrapped))
        {
            Some(Ok(inside)) => (Some(inside), None),
            Some(Err(why)) => (None, Some(why)),
            None => (None, None),
        };
        Self {
            status,
            headers,
            error,
            code: reporting.code(headers, &document),
            reported: reporting.cost(headers, &document),
            terms,
            is_an_envelope: envelope.is_some(),
            inside,
            unreadable,
            document,
        }
    }

    pub(super) fn passes(&self, test: &Test) -> bool {
        let has_code = |shapes: &[String]| {
            self.code.as_ref().is_some_and(|code| shapes.iter().any(|shape| is_like(code, shape)))
        };
        let has = |name: &Header| self.headers.contains_key(name.as_str());
        let has_value = |name: &Header, values: &[String]| {
            name.text_in(self.headers)
                .is_some_and(|value| values.iter().any(|listed| listed == value))
        };
        let site_status = self.inside.as_ref().map(|inside| inside.status.as_u16());
        let is_billed = matches!(self.reported, Reported::Credits(_) | Reported::Money);
        let has_text = |text: &String| memchr::memmem::find(self.error, text.as_bytes()).is_some();

        test.status.as_ref().is_none_or(|statuses| statuses.contains(self.status))
            && test
                .site_status
                .as_ref()
                .is_none_or(|statuses| site_status.is_some_and(|status| statuses.contains(status)))
            && test.code.as_deref().is_none_or(has_code)
            && !has_code(&test.not_code)
            && test.has_header.as_ref().is_none_or(has)
            && !test.lacks_header.as_ref().is_some_and(has)
            && test.header.iter().all(|(name, values)| has_value(name, values))
            && test.field.as_ref().is_none_or(|fields| self.document.has(fields))
            && test.body.as_ref().is_none_or(has_text)
            && test.billed.is_none_or(|wanted| wanted == is_billed)
            && test.reports_cost.is_none_or(|wanted| wanted == (self.reported != Reported::Nothing))
            && test.extracting.is_none_or(|wanted| wanted == self.terms.extracting)
    }
}

impl Reporting {
    pub(super) fn cost(&self, headers: &HeaderMap, document: &Document<'_>) -> Reported {
        let in_field = || number(document.get(self.credits_field.as_ref()?)?.0);
        let in_headers = self.credits.iter().filter_map(|header| number(header.text_in(headers)?));
        let credits = in_headers.max().or_else(in_field);
        match (credits, credits.or_else(|| number(self.money.as_ref()?.text_in(headers)?))) {
            (_, None) => Reported::Nothing,
            (_, Some(0)) => Reported::Free,
            (Some(credits), _) => Reported::Credits(credits),
            (None, _) => Reported::Money,
        }
    }

    pub(super) fn plan(&self, headers: &HeaderMap) -> PlanSlots {
        let slots =
            |name: &Option<Header>| u32::try_from(number(name.as_ref()?.text_in(headers)?)?).ok();
        PlanSlots {
            limit: slots(&self.slots_limit).filter(|&limit| limit > 0),
            remaining: slots(&self.slots_remaining),
        }
    }

    /// The headers in which the provider reports on a try.
    pub(super) fn headers(&self) -> impl Iterator<Item = &Header> {
        let Self { money, slots_limit, slots_remaining, request_id, final_url, .. } = self;
        let others = [money, slots_limit, slots_remaining, request_id, final_url];
        self.credits.iter().chain(others.into_iter().flatten())
    }

    /// An error's code. It is shown and stored, so only a plain word or path is taken.
    fn code(&self, headers: &HeaderMap, document: &Document<'_>) -> Option<String> {
        let in_field = self.code_paths().iter().find_map(|path| document.text(path));
        let in_header = || self.code.iter().find_map(|name| name.text_in(headers));
        let code = in_field.as_deref().or_else(in_header)?;
        let marks: &[u8] = if code.starts_with('/') { b"_-/" } else { b"_-.:" };
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || marks.contains(&byte);
        ((1..=64).contains(&code.len()) && code.bytes().all(plain)).then(|| code.to_owned())
    }
}

fn is_like(code: &str, shape: &str) -> bool {
    let start = shape.strip_suffix('*');
    let fits = |(byte, wanted): (u8, u8)| byte == wanted || wanted == b'#' && byte.is_ascii_digit();
    start.map_or(code.len() == shape.len(), |start| code.len() >= start.len())
        && code.bytes().zip(start.unwrap_or(shape).bytes()).all(fits)
}

/// Reads a number, rounded up so that a fraction of a cent does not count as free.
fn number(text: &str) -> Option<u64> {
    let in_exponent_form =
        || text.parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
    text.parse()
        .ok()
        .or_else(|| scaled(text, 1))
        .or_else(|| Some(in_exponent_form()?.ceil() as u64))
}
