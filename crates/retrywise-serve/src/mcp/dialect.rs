//! The tools' arguments as a request's parameters. The core translates the neutral options.

use retrywise::{Client, Money, Provider, RequestBuilder};
use retrywise_core::{Cost, Fetch, Request, Rules};

use super::result::NoPage;

const LONGEST_WAIT_MS: u32 = 30_000;

/// The tier that a call's arguments ask for.
#[derive(Clone, Copy, Default)]
pub(super) struct Tier {
    pub(super) browser: bool,
    pub(super) premium: bool,
    /// With neither of those, the API chooses, if it can. None leaves that to the server.
    pub(super) automatic: Option<bool>,
}

/// The most that a try can cost.
#[derive(Clone, Copy)]
pub(super) struct Price {
    pub(super) credits: u64,
    pub(super) money: Option<Money>,
}

/// What a tool call asks for, in ZenRows' words, which are the tools' own.
#[derive(Clone, Default)]
pub(super) struct Params {
    given: Vec<(&'static str, String)>,
    tier: Tier,
}

impl Params {
    pub(super) fn flag(&mut self, name: &'static str, is_on: bool) {
        self.text(name, is_on.then_some("true"));
    }

    /// Agents often fill an argument that they do not need with an empty string.
    pub(super) fn text(&mut self, name: &'static str, value: Option<&str>) {
        self.given
            .extend(value.filter(|value| !value.is_empty()).map(|value| (name, value.into())));
    }

    pub(super) fn country(&mut self, code: Option<&str>) {
        self.text("proxy_country", code.map(str::to_ascii_uppercase).as_deref());
    }

    pub(super) fn wait(&mut self, millis: Option<u32>) -> Result<(), NoPage> {
        if millis > Some(LONGEST_WAIT_MS) {
            return Err(NoPage::Arguments(format!("wait: at most {LONGEST_WAIT_MS} milliseconds")));
        }
        let millis = millis.filter(|&millis| millis > 0).map(|millis| millis.to_string());
        self.text("wait", millis.as_deref());
        Ok(())
    }

    pub(super) fn has_any(&self, names: &[&str]) -> bool {
        self.given.iter().any(|(name, _)| names.contains(name))
    }

    pub(super) fn at(self, tier: Tier) -> Self {
        Self { tier, ..self }
    }

    pub(super) fn request(&self, client: &Client, url: &str) -> Result<RequestBuilder, NoPage> {
        let params = self.complete(client.executor().rules(), url)?.into_iter();
        Ok(params.fold(client.get(url), |request, (name, value)| request.param(name, value)))
    }

    /// On the cheapest route. None if it would be refused.
    pub(super) fn price(&self, rules: &Rules, url: &str) -> Option<Price> {
        let mut request = Request::get(url).ok()?;
        for (name, value) in self.complete(rules, url).ok()? {
            request.set_param(name, value);
        }
        let fetch = Fetch::new(rules, request).ok()?;
        let offer = *fetch.offers().first()?;
        let credits = offer.terms.price.most;
        Some(Price { credits, money: offer.tariff.of(Cost::new(credits, 0, 0)) })
    }

    /// All the parameters, with the tier's, and with a browser if the others need one.
    fn complete(&self, rules: &Rules, url: &str) -> Result<Vec<(&'static str, String)>, NoPage> {
        let (provider, Tier { browser, premium, automatic }) = (rules.provider(), self.tier);
        // A default of ours would stop a climb or a failover, or undo the user's own option.
        let bare = Request::get(url).and_then(|request| rules.as_sent(request)).ok();
        let policy_sets = |name| {
            rules.has_routes() || bare.as_ref().is_some_and(|request| request.param(name).is_some())
        };

        // `mode=auto` brings a browser for all of these, but not for a PDF.
        let needs_one = self.has_any(&["wait", "wait_for", "js_instructions", "screenshot"]);
        let browser = browser || self.given.contains(&("response_type", "pdf".into()));
        let automatic =
            automatic.unwrap_or(!policy_sets("js_render") && !policy_sets("premium_proxy"));
        let automatic = automatic && !browser && !premium && has_auto_mode(provider);
        let browser = browser || needs_one && !automatic;

        let mut all = self.clone();
        all.flag("js_render", browser);
        all.flag("premium_proxy", premium);
        all.text("mode", automatic.then_some("auto"));
        if provider.renders_by_default() && !browser && !policy_sets("render_js") {
            all.text("js_render", Some("false"));
        }
        all.given.into_iter().map(|(name, value)| in_words_of(provider, name, value)).collect()
    }
}

pub(super) fn has_auto_mode(provider: Provider) -> bool {
    provider.speaks_like(Provider::ZENROWS)
}

/// Whether Markdown may be asked for unbidden. It is not a neutral option, so it would rule out the
/// routes through any other provider, and a selector needs HTML.
pub(super) fn prefers_markdown(rules: &Rules, url: &str) -> bool {
    rules.provider().markdown_param().is_some()
        && !Request::get(url).is_ok_and(|request| rules.needs_html(&request))
        && rules.accounts().all(|account| account.provider().speaks_like(rules.provider()))
}

/// An argument that the provider lacks is refused, since an API would ignore it and charge for the
/// wrong page.
fn in_words_of(
    provider: Provider,
    name: &'static str,
    value: String,
) -> Result<(&'static str, String), NoPage> {
    match (name, value.as_str(), provider.markdown_param()) {
        _ if provider.speaks_like(Provider::ZENROWS) || provider.knows_option(name) => {
            Ok((name, value))
        }
        ("response_type", "markdown", Some((name, value))) => Ok((name, value.to_owned())),
        _ => Err(NoPage::Arguments(format!("{name}={value} is not available through {provider}"))),
    }
}
