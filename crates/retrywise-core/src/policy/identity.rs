//! One page is one request, however its URL is spelt. Jobs, `fetch_many` and the cache share this.

use super::Rules;
use super::options::quoted;
use super::value::Value;
use crate::types::{Identity, Request, standard_url};

/// The name of a query parameter, or a prefix of names if it ends in `*`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ParamName(pub(crate) String);

impl ParamName {
    pub(crate) fn matches(&self, name: &str) -> bool {
        self.0.strip_suffix('*').map_or(name == self.0, |start| name.starts_with(start))
    }
}

impl Value for ParamName {
    fn read(text: &str) -> Result<Self, String> {
        let before_the_star = text.strip_suffix('*').unwrap_or(text);
        if text.is_empty() || before_the_star.contains(['?', '&', '=', '#', '*']) {
            // Do not repeat the text, since it may include a secret value.
            return Err("give a parameter's name alone, such as ref or utm_*".to_owned());
        }
        Ok(Self(text.to_owned()))
    }

    fn toml(&self) -> String {
        quoted(&self.0)
    }
}

impl Rules {
    /// A hash that is equal for two requests only if they ask for the same page.
    pub fn identity(&self, request: &Request) -> Identity {
        request.identity_with_url(&self.standard_url(request))
    }

    /// The request's URL in a form that is equal for all its spellings.
    pub fn standard_url(&self, request: &Request) -> String {
        let ignored = self.ignored_params(request);
        let is_ignored = |name: &str| ignored.iter().any(|param| param.matches(name));
        // A site is never sent a fragment, but an API's browser may act on one.
        let may_render = self.accounts().any(|account| account.provider().is_api());
        standard_url(request.url(), is_ignored, may_render)
    }

    /// The parameters to ignore. A sitemap has none, since its parameters select a part of the
    /// list.
    pub(crate) fn ignored_params(&self, request: &Request) -> &[ParamName] {
        match request.is_sitemap() {
            true => &[],
            false => &self.tuning(self.scope_of(request.host())).ignore_params,
        }
    }
}
