//! A case as `conformance/cases.json` has it, and as a runner is given it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::endpoint::{Fault, Scripted};

/// One call, what the other end does with it, and how it must end.
#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    /// What it shows.
    pub name: String,
    /// `zenrows`, `scraperapi` or `direct`.
    pub provider: String,
    /// The key, if the provider is an API.
    #[serde(skip_deserializing)]
    pub api_key: Option<String>,
    /// The API's address, if the provider is one.
    #[serde(skip_deserializing)]
    pub base_url: Option<String>,
    /// Settings by their dotted names.
    #[serde(default)]
    pub policy: BTreeMap<String, String>,
    /// What to ask for.
    #[serde(default)]
    pub request: Request,
    /// How many times one client makes the call, in turn. The last is judged.
    #[serde(default = "once")]
    pub calls: usize,
    /// How it must end.
    pub expect: Expect,
    /// Where a GET gives what the endpoint saw, in the form of [`Expect::seen`].
    #[serde(skip_deserializing)]
    pub seen_url: String,
    /// Whether the case is run a second time, under the `sdk` preset.
    #[serde(default, skip_serializing)]
    pub(super) also_sdk: bool,
    pub(super) fault: Option<Fault>,
    #[serde(default, skip_serializing)]
    pub(super) replies: Vec<Scripted>,
}

/// The request as a user would give it.
#[derive(Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    /// The method.
    pub method: String,
    /// The target.
    #[serde(skip_deserializing)]
    pub url: String,
    /// The provider's parameters.
    pub params: BTreeMap<String, String>,
    /// Headers for the target.
    pub headers: BTreeMap<String, String>,
    /// The body.
    pub body: Option<String>,
    /// The mode, if this is an extraction.
    pub extract: Option<String>,
}

/// What every client must report, and must have sent.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expect {
    /// The report's reason.
    pub reason: String,
    /// Each try's failure by name, or else its status.
    pub tries: Vec<serde_json::Value>,
    /// Each try's route, in a case about routes.
    pub routes: Option<Vec<String>>,
    /// What it all cost in money, if there is a price.
    pub cost: Option<String>,
    /// What was charged.
    pub credits: u64,
    /// What may have been.
    pub credits_uncertain: u64,
    /// Whether the site has no such page.
    pub missing: bool,
    /// Whether the fallback was used.
    pub fell_back: bool,
    /// Whether the page came from the cache.
    pub cached: bool,
    /// The page, if the call succeeds.
    pub body: Option<String>,
    /// The call cannot be quicker than this.
    pub least_seconds: f64,
    /// A line for each request that reaches the endpoint.
    pub seen: Vec<String>,
}

impl Case {
    pub(super) fn under_sdk(mut self) -> Self {
        self.name += "-under-sdk";
        self.policy.insert("preset".to_owned(), "sdk".to_owned());
        self
    }
}

impl Default for Request {
    fn default() -> Self {
        let (params, headers) = Default::default();
        let (method, url) = ("GET".to_owned(), String::new());
        Self { method, url, params, headers, body: None, extract: None }
    }
}

fn once() -> usize {
    1
}
