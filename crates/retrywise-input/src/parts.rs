//! From a row of the input to a request.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use retrywise_core::{Provider, Request, RequestError};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// What a request has besides its URL: a row's own, or a job's for every row.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Parts {
    /// The method.
    pub method: Option<String>,
    /// The provider's parameters. Of two with the same name, the later counts.
    pub params: Vec<(String, String)>,
    /// Headers for the target.
    pub headers: Vec<(String, String)>,
    /// The body.
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    pub body: Option<Vec<u8>>,
}

impl Parts {
    /// The request for this URL.
    pub fn request(self, url: &str) -> Result<Request, RequestError> {
        let mut request = Request::get(url)?;
        if let Some(method) = &self.method {
            request.set_method(method)?;
        }
        for (name, value) in self.params {
            request.set_param(name, value);
        }
        for (name, value) in self.headers {
            request.add_header(&name, value.as_bytes())?;
        }
        request.set_body(self.body.unwrap_or_default());
        Ok(request)
    }

    /// These parts, and those of `under` that they do not replace.
    fn over(&self, under: &Self) -> Self {
        let is_replaced =
            |name: &str| self.headers.iter().any(|own| own.0.eq_ignore_ascii_case(name));
        let kept = under.headers.iter().filter(|(name, _)| !is_replaced(name));
        Self {
            method: self.method.as_ref().or(under.method.as_ref()).cloned(),
            params: under.params.iter().chain(&self.params).cloned().collect(),
            headers: kept.chain(&self.headers).cloned().collect(),
            body: self.body.as_ref().or(under.body.as_ref()).cloned(),
        }
    }
}

/// What a job's command gives every row.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Defaults {
    /// Whose parameters these are.
    pub provider: String,
    /// What every row has.
    #[serde(flatten)]
    pub parts: Parts,
    /// That provider itself, unless these are an earlier job's. A file is not found by its name.
    #[serde(skip)]
    pub profile: Option<Provider>,
}

impl Defaults {
    /// For a job with this provider.
    pub fn new(provider: Provider, parts: &Parts) -> Self {
        Self { provider: provider.name().to_owned(), parts: parts.clone(), profile: Some(provider) }
    }
}

/// What a row says of its request, besides its URL.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowParts {
    /// These win over the job's defaults.
    #[serde(flatten)]
    pub own: Parts,
    /// Those of the job whose `failed.jsonl` the row is from. This job's win over them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub defaults: Option<Box<Defaults>>,
    /// The URL is that of a sitemap, whose entries join the job.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_sitemap: bool,
}

impl RowParts {
    /// The row's request, with what it takes from the job's defaults.
    pub fn request(&self, url: &str, job: &Defaults) -> Result<Request, RequestError> {
        let Parts { method, params, headers, body } = self.own.over(&self.inherited(job));
        // The job's stored options make no difference between GET and no method, so nor may this.
        let has_a_body = self.own.body.as_ref().is_some_and(|body| !body.is_empty());
        let implies_post = has_a_body
            && self.own.method.is_none()
            && method.as_ref().is_none_or(|method| method.eq_ignore_ascii_case("GET"));
        let method = implies_post.then(|| "POST".to_owned()).or(method);
        let request = Parts { method, params, headers, body }.request(url)?;
        Ok(match job.profile.filter(|_| self.is_sitemap) {
            Some(provider) => provider.for_sitemap(request),
            _ => request,
        })
    }

    /// For a link on the page of this row, which is at `url`: a GET with its parameters and headers.
    #[must_use]
    pub fn for_a_link(mut self, url: &str, job: &Defaults) -> Self {
        (self.own.method, self.own.body) = (None, None);
        let is_a_get = |request: Request| request.method() == "GET" && request.body().is_empty();
        if !self.request(url, job).is_ok_and(is_a_get) {
            (self.own.method, self.own.body) = (Some("GET".to_owned()), Some(Vec::new()));
        }
        self
    }

    /// What the row has from this job's defaults and from an earlier one's.
    pub fn inherited<'a>(&self, job: &'a Defaults) -> Cow<'a, Parts> {
        let Some(earlier) = &self.defaults else { return Cow::Borrowed(&job.parts) };
        let mut parts = earlier.parts.clone();
        // One provider would ignore another's parameters, or take them for something else.
        let provider = job.profile.filter(|_| earlier.provider == job.provider);
        parts.params.retain(|old| {
            provider.is_some_and(|provider| {
                !job.parts.params.iter().any(|new| provider.excludes([old, new]))
            })
        });
        Cow::Owned(job.parts.over(&parts))
    }
}

fn to_base64<S: Serializer>(body: &Option<Vec<u8>>, serializer: S) -> Result<S::Ok, S::Error> {
    body.as_ref().map(|body| BASE64_STANDARD.encode(body)).serialize(serializer)
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<u8>>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?;
    text.map(|text| BASE64_STANDARD.decode(text)).transpose().map_err(serde::de::Error::custom)
}
