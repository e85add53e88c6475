//! The plain objects that JavaScript passes in, and the core's values for them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use napi::bindgen_prelude::Uint8Array;
use napi_derive::napi;
use retrywise_binding::{Checked, Setting};
use retrywise_core::{Fetch, Policy, Request, Rules};

/// Settings from one source.
#[napi(object)]
pub struct Layer {
    /// What to call the source in an error.
    pub source: String,
    /// The text of a policy file.
    pub toml: Option<String>,
    /// Or else its path.
    pub path: Option<String>,
    /// Settings on top of that.
    pub settings: Vec<Setting>,
}

/// A later layer wins over an earlier one.
pub(crate) fn policy_of(layers: Vec<Layer>) -> napi::Result<Policy> {
    layers.into_iter().try_fold(Policy::default(), |lower, layer| {
        let source = layer.source.clone();
        let upper = layer.policy().map_err(|error| crate::invalid(format!("{source}: {error}")))?;
        Ok(upper.over(lower))
    })
}

impl Layer {
    fn policy(self) -> Checked<Policy> {
        let (mut toml, mut folder) = (self.toml.unwrap_or_default().into_bytes(), None);
        if let Some(path) = &self.path {
            // One byte past the limit is enough for the core to refuse the file.
            File::open(path)?.take(Policy::MAX_FILE_BYTES + 1).read_to_end(&mut toml)?;
            folder = Path::new(path).parent();
        }
        retrywise_binding::policy(&toml, folder.unwrap_or(Path::new("")), self.settings)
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
    pub(crate) fn fetch(mut self, rules: &Rules) -> Checked<Fetch> {
        let (streamed, fallback) = (self.streamed, self.fallback.unwrap_or(false));
        if streamed && rules.has_routes() {
            let problem = "a stream can be sent only once, so it can take no routes; give the data \
                           as text, bytes or a Blob";
            return Err(problem.into());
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
        let fetch = fetch?.with_fallback(fallback);
        Ok(if streamed { fetch.with_retries(0) } else { fetch })
    }

    fn request(self, rules: &Rules) -> Checked<Request> {
        let mut request = Request::get(self.url)?;
        request.set_method(&self.method)?;
        self.params.into_iter().for_each(|(name, value)| request.set_param(name, value));
        for (name, value) in &self.headers {
            request.add_header(name, value.as_bytes())?;
        }
        if let Some(body) = self.body {
            request.set_body(body.to_vec());
        }
        if let Some(mode) = self.extract {
            rules.provider().extract(&mut request, &mode)?;
        }
        Ok(request)
    }
}
