//! The tools' arguments as each provider's parameters.

use retrywise::{Client, Provider, RequestBuilder};
use retrywise_core::Request;

use super::result::NoPage;

const LONGEST_WAIT_MS: u32 = 30_000;

/// The tier that a call's arguments ask for.
#[derive(Clone, Copy)]
pub(super) struct Tier {
    pub(super) browser: bool,
    pub(super) premium: bool,
    /// With neither of those, the API chooses, if it can.
    pub(super) automatic: bool,
}

/// What a tool call asks for, in ZenRows' words, which are the tools' own.
#[derive(Clone, Default)]
pub(super) struct Params(Vec<(&'static str, String)>);

impl Params {
    pub(super) fn flag(&mut self, name: &'static str, is_on: bool) {
        self.text(name, is_on.then_some("true"));
    }

    /// Agents often fill an argument that they do not need with an empty string.
    pub(super) fn text(&mut self, name: &'static str, value: Option<&str>) {
        self.0.extend(value.filter(|value| !value.is_empty()).map(|value| (name, value.into())));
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
        self.0.iter().any(|(name, _)| names.contains(name))
    }

    /// Sets the tier, with a browser if the other parameters need one.
    pub(super) fn at(mut self, provider: Provider, tier: Tier) -> Self {
        self.0.retain(|(name, _)| !["js_render", "premium_proxy", "mode"].contains(name));
        // `mode=auto` brings a browser for all of these, but not for a PDF.
        let browser = tier.browser || self.0.contains(&("response_type", "pdf".into()));
        let automatic = tier.automatic && !browser && !tier.premium && has_auto_mode(provider);
        let needs_one = self.has_any(&["wait", "wait_for", "js_instructions", "screenshot"]);
        self.flag("js_render", browser || needs_one && !automatic);
        self.flag("premium_proxy", tier.premium);
        self.text("mode", automatic.then_some("auto"));
        self
    }

    pub(super) fn request(&self, client: &Client, url: &str) -> Result<RequestBuilder, NoPage> {
        let params = self.translated(client.provider())?.into_iter();
        Ok(params.fold(client.get(url), |request, (name, value)| request.param(name, value)))
    }

    /// The most that a try can cost. None if it would be refused.
    pub(super) fn price(&self, client: &Client, url: &str) -> Option<u64> {
        let mut request = Request::get(url).ok()?;
        for (name, value) in self.translated(client.provider()).ok()? {
            request.set_param(name, value);
        }
        client.executor().rules().check(&request).ok()?;
        Some(client.provider().terms(&request).price.most)
    }

    /// An argument that the provider lacks is refused, since an API would ignore it and charge for
    /// the wrong page.
    fn translated(&self, provider: Provider) -> Result<Vec<(&str, String)>, NoPage> {
        // It alone renders, at five times the price, unless told not to.
        let default = (provider == Provider::SCRAPINGBEE).then(|| ("render_js", "false".into()));
        let given = self.0.iter().map(|(name, value)| {
            translate(provider, name, value).ok_or_else(|| {
                NoPage::Arguments(format!("{name}={value} is not available through {provider}"))
            })
        });
        default.map(Ok).into_iter().chain(given).collect()
    }
}

pub(super) fn has_auto_mode(provider: Provider) -> bool {
    provider == Provider::ZENROWS
}

fn translate<'a>(provider: Provider, name: &'a str, value: &str) -> Option<(&'a str, String)> {
    let named = |name| Some((name, value.to_owned()));
    let country = |name| Some((name, value.to_ascii_lowercase()));
    match (provider.name(), name, value) {
        ("zenrows", ..) => named(name),

        ("scraperapi", "js_render", _) => named("render"),
        ("scraperapi", "premium_proxy", _) => named("premium"),
        ("scraperapi", "proxy_country", _) => country("country_code"),
        ("scraperapi", "wait_for", _) => named("wait_for_selector"),
        ("scraperapi", "response_type", "markdown") => named("output_format"),

        ("scrapingbee", "js_render", _) => named("render_js"),
        ("scrapingbee", "premium_proxy" | "wait" | "wait_for", _) => named(name),
        ("scrapingbee", "proxy_country", _) => country("country_code"),
        ("scrapingbee", "response_type", "markdown") => {
            Some(("return_page_markdown", true.to_string()))
        }

        ("scrapedo", "js_render", _) => named("render"),
        ("scrapedo", "premium_proxy", _) => named("super"),
        ("scrapedo", "proxy_country", _) => country("geoCode"),
        ("scrapedo", "wait", _) => named("customWait"),
        ("scrapedo", "wait_for", _) => named("waitSelector"),
        ("scrapedo", "response_type", "markdown") => named("output"),

        _ => None,
    }
}
