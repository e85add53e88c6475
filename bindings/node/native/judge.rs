//! Judges a try, if need be on Node's thread pool, where parsing a large page holds up nothing.

use std::panic::{AssertUnwindSafe, catch_unwind};

use napi::bindgen_prelude::Uint8Array;
use napi::{Env, Error, Result, Task};
use napi_derive::napi;
use retrywise_binding::Seen;
use retrywise_core::binding::{header_map, header_pairs};

use crate::fetch::{Fetch, Page};
use crate::invalid;

/// What the transport saw of one try.
#[napi(object)]
pub struct Outcome {
    /// The name of the failure, if no whole answer came.
    pub failure: Option<String>,
    /// The status, if the head came.
    pub status: Option<u16>,
    /// The head's headers.
    pub headers: Vec<(String, String)>,
    /// The body of a whole answer.
    pub body: Option<Uint8Array>,
    /// Whether a redirect was followed.
    pub redirected: bool,
    /// The URL that it led to.
    pub final_url: Option<String>,
    /// The bytes that went both ways.
    pub bytes: i64,
}

impl Outcome {
    pub(crate) fn seen(&self) -> Seen<'_> {
        Seen {
            failure: self.failure.as_deref(),
            status: self.status,
            headers: header_map(self.headers.iter().map(|(name, value)| (name, value.as_bytes()))),
            body: self.body.as_deref(),
            wire_bytes: self.bytes.try_into().unwrap_or(0),
            redirected: self.redirected,
            final_url: self.final_url.as_deref(),
        }
    }
}

/// What became of a try.
#[napi(object)]
pub struct Judged {
    /// Whether it passes for the page.
    pub is_page: bool,
    /// What the caller gets in place of the answer, if that is an envelope.
    pub unwrapped: Option<Page>,
    /// That is the envelope itself, which is no page.
    pub is_unreadable: bool,
    /// The envelope links to the page, so the next steps download that.
    pub is_linked: bool,
}

impl Judged {
    pub(crate) fn of(fetch: &Fetch, seen: Seen<'_>) -> Result<Self> {
        let (mut fetch, body) = (fetch.lock(), seen.body);
        let (is_page, unwrapped) = fetch.judge(seen).map_err(invalid)?;
        Ok(Self {
            is_page,
            is_unreadable: unwrapped.as_ref().is_some_and(|page| page.is_unreadable),
            is_linked: fetch.is_downloading(),
            unwrapped: unwrapped.map(|page| Page {
                status: page.status.as_u16(),
                headers: header_pairs(&page.headers),
                body: page.body.as_deref().or(body).unwrap_or_default().to_vec().into(),
                final_url: page.final_url,
            }),
        })
    }
}

/// One try to judge.
pub struct Judging(pub(crate) Fetch, pub(crate) Outcome);

impl Task for Judging {
    type Output = Judged;
    type JsValue = Judged;

    fn compute(&mut self) -> Result<Judged> {
        // A panic here would end the process.
        catch_unwind(AssertUnwindSafe(|| Judged::of(&self.0, self.1.seen())))
            .map_err(|_| Error::from_reason("the answer could not be judged"))?
    }

    fn resolve(&mut self, _: Env, judged: Judged) -> Result<Judged> {
        Ok(judged)
    }
}
