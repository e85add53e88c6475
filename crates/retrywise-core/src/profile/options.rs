//! The neutral options, which mean the same with every provider, and each provider's parameters for
//! them.

use std::collections::BTreeMap;

use super::Provider;
use super::schema::{Api, Word};
use crate::types::{Request, RequestError};

/// An option that works with every provider that has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Neutral {
    JsRender,
    PremiumProxy,
    ProxyCountry,
    Wait,
    WaitFor,
}

impl Neutral {
    pub(crate) const ALL: [Self; 5] =
        [Self::JsRender, Self::PremiumProxy, Self::ProxyCountry, Self::Wait, Self::WaitFor];

    pub(crate) fn name(self) -> &'static str {
        ["js_render", "premium_proxy", "proxy_country", "wait", "wait_for"][self as usize]
    }

    pub(crate) fn is_a_switch(self) -> bool {
        matches!(self, Self::JsRender | Self::PremiumProxy)
    }

    /// A value in standard form, so that two values can be compared.
    pub(crate) fn normal(self, value: &str) -> String {
        let is_off = ["", "0", "false"].iter().any(|off| value.eq_ignore_ascii_case(off));
        match self {
            Self::JsRender | Self::PremiumProxy => (!is_off).to_string(),
            Self::ProxyCountry => value.to_ascii_lowercase(),
            Self::Wait | Self::WaitFor => value.to_owned(),
        }
    }
}

/// The tiers that `escalate` climbs, cheapest first, with their browser and their premium proxy.
pub(crate) const TIERS: [(&str, bool, bool); 4] = [
    ("basic", false, false),
    ("js", true, false),
    ("premium", false, true),
    ("premium-js", true, true),
];

impl Api {
    pub(super) fn word(&self, option: Neutral) -> Option<&Word> {
        match option {
            Neutral::JsRender => self.options.js_render.as_ref(),
            Neutral::PremiumProxy => self.options.premium_proxy.as_ref(),
            Neutral::ProxyCountry => self.options.proxy_country.as_ref(),
            Neutral::Wait => self.options.wait.as_ref(),
            Neutral::WaitFor => self.options.wait_for.as_ref(),
        }
    }
}

impl Provider {
    /// This provider's parameter for an option.
    pub(crate) fn word_for(self, option: Neutral) -> Option<&'static str> {
        Some(match self.api()?.word(option)? {
            Word::Param(name) => name,
            Word::Sets(_) => option.name(),
        })
    }

    /// The parameter and the value that ask for a page as Markdown.
    #[doc(hidden)]
    pub fn markdown_param(self) -> Option<(&'static str, &'static str)> {
        self.api()?.options.markdown.as_ref().map(|param| (&*param.0, &*param.1))
    }

    /// What the request asks for that turns its page into something other than HTML, if anything.
    pub(crate) fn conversion(self, request: &Request) -> Option<String> {
        let params = self.params(request);
        let as_markdown = self.markdown_param().filter(|&(name, value)| {
            params.values(name).any(|given| given.replace(' ', "").eq_ignore_ascii_case(value))
        });
        as_markdown.map(|(name, value)| format!("{name}={value}")).or_else(|| {
            let mut others = self.api()?.options.not_html.iter();
            Some(others.find(|other| other.matches(params))?.to_string())
        })
    }

    /// The country and the format that the request asks for, as in `proxy_country=de autoparse`.
    pub(crate) fn variant(self, request: &Request) -> String {
        let option = Neutral::ProxyCountry;
        let country =
            self.word_for(option).and_then(|word| self.params(request).values(word).next());
        let country =
            country.map(|country| format!("{}={}", option.name(), option.normal(country)));
        country.into_iter().chain(self.conversion(request)).collect::<Vec<_>>().join(" ")
    }

    /// Whether the provider uses a browser, and charges for that, unless it is told not to.
    #[doc(hidden)]
    pub fn renders_by_default(self) -> bool {
        self.api().is_some_and(|api| api.options.renders_by_default)
    }

    /// Whether the provider decides for itself whether to use a browser, whatever it is asked.
    pub(crate) fn picks_the_browser(self) -> bool {
        let word = self.api().and_then(|api| api.word(Neutral::JsRender));
        matches!(word, Some(Word::Sets(sets)) if sets.is_empty())
    }

    /// The option that a parameter stands for, by its neutral name or by this provider's.
    pub(crate) fn option_named(self, param: &str) -> Option<Neutral> {
        let is_named =
            |option: &Neutral| option.name() == param || self.word_for(*option) == Some(param);
        Neutral::ALL.into_iter().find(is_named)
    }

    /// Whether this is the name of a neutral option.
    #[doc(hidden)]
    pub fn knows_option(self, name: &str) -> bool {
        self.option_named(name).is_some()
    }

    /// Sets an option under this provider's own name, or fails if the provider lacks the option.
    pub(crate) fn set_option(
        self,
        request: &mut Request,
        option: Neutral,
        value: &str,
    ) -> Result<(), RequestError> {
        let word = self.api().and_then(|api| api.word(option));
        // Set nothing for a no-op, so that two routes which send the same request compare equal.
        let sets_nothing = matches!(word, Some(Word::Sets(sets)) if sets.is_empty());
        let is_off = option.is_a_switch() && value == "false";
        if sets_nothing || is_off && !self.is_on_by_default(option) {
            return Ok(());
        }
        let word = self.word_for(option).ok_or_else(|| {
            let name = option.name();
            RequestError::Params(format!(
                "{self} has no {name}; leave it out, or use another provider"
            ))
        })?;
        request.set_param(word, value);
        Ok(())
    }

    /// Removes the neutral options from a request's parameters, and returns them laid over `under`.
    /// Values are in standard form, and a switch is present only if it is on.
    pub(crate) fn take_options(
        self,
        request: &mut Request,
        under: impl Iterator<Item = (Neutral, String)>,
    ) -> BTreeMap<Neutral, String> {
        let by_default = Neutral::ALL.into_iter().filter(|&option| self.is_on_by_default(option));
        let mut options: BTreeMap<_, _> =
            by_default.map(|option| (option, true.to_string())).chain(under).collect();
        for (name, value) in request.params().to_vec() {
            if let Some(option) = self.option_named(&name) {
                options.insert(option, option.normal(&value));
                request.remove_param(&name);
            }
        }
        options.retain(|option, value| !option.is_a_switch() || value == "true");
        options
    }

    /// The request for a sitemap, made from that for a page. It keeps what gets past a site's
    /// defences or its login, and loses what would render or convert the file.
    #[doc(hidden)]
    pub fn for_sitemap(self, page: Request) -> Request {
        let kept = self.api().map_or(&[][..], |api| &api.sitemap_params);
        let mut sitemap = page.into_sitemap(|name| match self.option_named(name) {
            Some(option) => matches!(option, Neutral::PremiumProxy | Neutral::ProxyCountry),
            None => kept.iter().any(|param| param == name) || self.is_credential(name),
        });
        if let Some(word) = self.word_for(Neutral::JsRender)
            && self.is_on_by_default(Neutral::JsRender)
        {
            sitemap.set_param(word, "false");
        }
        sitemap
    }

    /// The name of the tier that a request, with this provider's own parameters, asks for.
    pub(crate) fn tier_name(self, request: &Request) -> &'static str {
        let params = self.params(request);
        let is_on = |option| match self.word_for(option) {
            Some(word) if self.is_on_by_default(option) => params.is_not_off(word),
            word => word.is_some_and(|word| params.is_on(word)),
        };
        let tier =
            usize::from(is_on(Neutral::JsRender)) + 2 * usize::from(is_on(Neutral::PremiumProxy));
        if self.is_api() { TIERS[tier].0 } else { self.name() }
    }

    fn is_on_by_default(self, option: Neutral) -> bool {
        option == Neutral::JsRender && self.renders_by_default()
    }
}
