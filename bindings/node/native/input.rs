//! The plain objects that JavaScript passes in, and the core's values for them.

use std::fs::File;
use std::path::Path;

use http::HeaderMap;
use napi::Result;
use napi::bindgen_prelude::Uint8Array;
use napi_derive::napi;
use retrywise_core::{Fetch, Policy, PolicyError, Request, Rules, binding};

use crate::invalid;

/// The size of the largest policy file.
#[napi]
pub const MAX_POLICY_BYTES: u32 = Policy::MAX_FILE_BYTES as u32;

/// Settings from one source.
#[napi(object)]
pub struct Layer {
    /// What to call the source in an error.
    pub source: String,
    /// The bytes of a policy file.
    pub toml: Option<Uint8Array>,
    /// Where the provider files that it names are, if not in the working folder.
    pub folder: Option<String>,
    /// Settings on top of that.
    pub settings: Vec<Setting>,
}

/// One setting, named and written as in a policy file.
#[napi(object)]
pub struct Setting {
    /// The host that it is for, if not for all.
    pub host: Option<String>,
    /// Its name.
    pub key: String,
    /// Its value.
    pub value: String,
}

impl Layer {
    pub(crate) fn policy(&self) -> Result<Policy> {
        self.read().map_err(|error| invalid(format!("{}: {error}", self.source)))
    }

    fn read(&self) -> std::result::Result<Policy, PolicyError> {
        let file = self.toml.as_deref().map(Policy::from_bytes).transpose()?.unwrap_or_default();
        let folder = Path::new(self.folder.as_deref().unwrap_or_default());
        let file = file.with_provider_files(folder, |path| File::open(path))?;
        self.settings.iter().try_fold(file, |policy, Setting { host, key, value }| match host {
            Some(host) => policy.set_for_host(host, key, value),
            None => policy.set(key, value),
        })
    }
}

/// A request as the user gave it.
#[napi(object)]
pub struct RequestParts {
    /// The method.
    pub method: String,
    /// The target.
    pub url: String,
    /// The provider's parameters.
    pub params: Vec<(String, String)>,
    /// Parameters that go even where the provider's profile would refuse them, unless there are
    /// routes to choose from.
    pub unchecked_params: Option<Vec<(String, String)>>,
    /// The headers for the target.
    pub headers: Vec<(String, String)>,
    /// The body, unless it is a stream.
    pub body: Option<Uint8Array>,
    /// Whether the body is a stream, which only one try can send.
    pub streamed: bool,
    /// The mode of Extract, at a tier that the provider's profile picks.
    pub extract: Option<String>,
    /// Whether a refused extraction falls back to the provider's simpler one.
    pub fallback: Option<bool>,
}

impl RequestParts {
    pub(crate) fn fetch(mut self, rules: &Rules) -> Result<Fetch> {
        let (streamed, fallback) = (self.streamed, self.fallback.unwrap_or(false));
        if streamed && rules.has_routes() {
            return Err(invalid(
                "a stream can be sent only once, so it can take no routes; give the data as text, \
                 bytes or a Blob",
            ));
        }
        let unchecked = self.unchecked_params.take().unwrap_or_default();
        let completed = |mut request: Request| {
            unchecked.iter().for_each(|(name, value)| request.set_param(name, value));
            request
        };
        let request = self.request(rules)?;
        let fetch = Fetch::new(rules, completed(request.clone())).or_else(|refusal| {
            if unchecked.is_empty() || rules.has_routes() {
                return Err(refusal);
            }
            Fetch::verbatim(rules, completed(rules.as_sent(request)?))
        });
        let fetch = fetch.map_err(invalid)?.with_fallback(fallback);
        Ok(if streamed { fetch.with_retries(0) } else { fetch })
    }

    fn request(self, rules: &Rules) -> Result<Request> {
        let mut request = Request::get(self.url).map_err(invalid)?;
        request.set_method(&self.method).map_err(invalid)?;
        self.params.into_iter().for_each(|(name, value)| request.set_param(name, value));
        for (name, value) in &self.headers {
            request.add_header(name, value.as_bytes()).map_err(invalid)?;
        }
        if let Some(body) = self.body {
            request.set_body(body.to_vec());
        }
        if let Some(mode) = self.extract {
            rules.provider().extract(&mut request, &mode).map_err(invalid)?;
        }
        Ok(request)
    }
}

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
    /// The page that the answer, an envelope, links to.
    pub download: Option<Uint8Array>,
}

impl Outcome {
    pub(crate) fn header_map(&self) -> HeaderMap {
        binding::header_map(self.headers.iter().map(|(name, value)| (name, value.as_bytes())))
    }

    pub(crate) fn wire_bytes(&self) -> u64 {
        self.bytes.try_into().unwrap_or(0)
    }

    pub(crate) fn read<'a>(
        &'a self,
        headers: &'a HeaderMap,
    ) -> Result<retrywise_core::Outcome<'a>> {
        let body = self.body.as_deref();
        let outcome = binding::outcome(self.failure.as_deref(), self.status, headers, body)
            .ok_or_else(|| invalid("a try ends in a status or in a known failure"))?;
        let outcome = outcome.redirected(self.redirected).redirected_to(self.final_url.as_deref());
        let outcome = self.download.as_deref().map_or(outcome, |page| outcome.with_download(page));
        Ok(outcome.wire_bytes(self.wire_bytes()))
    }
}
