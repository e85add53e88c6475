//! The `extract` tool. The comments on its arguments are what the agent reads.

use rmcp::model::{ContentBlock, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::dialect::{Params, Tier};
use super::paging::{Document, LARGEST_PART, Pager, Part, start_of};
use super::result::NoPage;
use super::schema::{self, Selectors, TextOr};

pub(super) const NAME: &str = "extract";

const DESCRIPTION: &str = "Get one web page's data, such as a product or an article, as JSON. Each \
    page costs credits, and the result says how many. The URL alone is usually enough. If \"empty\" \
    is true, no field had a value. For the whole page, use scrape.";

/// The arguments of ZenRows' own `extract` tool.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Extract {
    /// The page's http or https URL.
    pub(super) url: String,
    /// auto: fields made for the site. autoparse: a general parser. css: your css_extractor.
    #[schemars(extend("default" = "auto"))]
    mode: Option<Mode>,
    /// For mode css: an object of names to CSS selectors, such as {"title":"h1"}.
    css_extractor: Option<TextOr<Selectors>>,
    /// In mode auto, return the page's HTML too. It is long.
    include_html: Option<bool>,
    /// Always load the page in a browser. Costs more.
    js_render: Option<bool>,
    /// Always use residential proxies. Costs more.
    premium_proxy: Option<bool>,
    /// Let the API choose the cheapest tier that works. False sends a plain request.
    #[schemars(extend("default" = true))]
    mode_auto: Option<bool>,
    /// The two-letter code of the country to fetch from, such as US.
    proxy_country: Option<String>,
    /// A CSS selector to wait for. It turns the browser on.
    wait_for: Option<String>,
    /// Milliseconds to wait after the page loads. It turns the browser on.
    #[schemars(range(max = 30_000))]
    wait: Option<u32>,
    /// In mode auto, use autoparse where the site has no fields made for it.
    #[schemars(extend("default" = true))]
    fallback_autoparse: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum Mode {
    Auto,
    Autoparse,
    Css,
}

impl Extract {
    pub(super) fn tool() -> Tool {
        Tool::new(NAME, DESCRIPTION, schema::of::<Self>()).annotate(
            ToolAnnotations::with_title("Extract a page's data").read_only(true).open_world(true),
        )
    }

    pub(super) fn params(&self) -> Result<Params, NoPage> {
        if self.selectors().is_some() && self.mode() != Mode::Css {
            return Err(NoPage::Arguments("css_extractor needs mode=css".into()));
        }
        let mut params = Params::default();
        match self.mode() {
            Mode::Auto => params.text("extract", Some("auto")),
            Mode::Autoparse => params.flag("autoparse", true),
            Mode::Css => params.text("css_extractor", self.selectors()),
        }
        if !params.has_any(&["extract", "autoparse", "css_extractor"]) {
            return Err(NoPage::Arguments("mode=css needs css_extractor".into()));
        }
        params.country(self.proxy_country.as_deref());
        params.text("wait_for", self.wait_for.as_deref());
        params.wait(self.wait)?;
        let tier = Tier {
            browser: self.js_render == Some(true),
            premium: self.premium_proxy == Some(true),
            automatic: self.mode_auto,
        };
        Ok(params.at(tier))
    }

    pub(super) fn may_fall_back(&self) -> bool {
        self.fallback_autoparse != Some(false)
    }

    fn selectors(&self) -> Option<&str> {
        schema::text(self.css_extractor.as_ref())
    }

    fn mode(&self) -> Mode {
        self.mode.unwrap_or(if self.selectors().is_some() { Mode::Css } else { Mode::Auto })
    }

    /// The answer, in the envelope that ZenRows' own tool gives it.
    pub(super) fn first_part(&self, body: &[u8], fell_back: bool, pager: &Pager) -> Part {
        let mode = if fell_back { Mode::Autoparse } else { self.mode() };
        let (data, page) = match serde_json::from_slice::<Value>(body) {
            Ok(mut answer) if mode == Mode::Auto && answer.get("parsed").is_some() => {
                let html = answer["html"].as_str().filter(|_| self.include_html == Some(true));
                let html = html.map(|html| ("html", html.to_owned()));
                (answer["parsed"].take(), html)
            }
            Ok(answer) => (answer, None),
            Err(_) => (Value::Null, Some(("raw", String::from_utf8_lossy(body).into_owned()))),
        };
        let mut envelope = json!({
            "ok": true,
            "mode": mode,
            "fellBackToAutoparse": fell_back,
            "empty": is_empty(&data),
            "data": data,
        });
        let Some((field, page)) = page else {
            return pager.first_part(Document::Text(envelope.to_string()));
        };
        // The page gives way first, so that the JSON stays whole if the data fits. Each is escaped
        // once more in the message, which may double it.
        let data = envelope.to_string();
        let chars = pager.max_chars.checked_sub(data.chars().count());
        let Some((chars, bytes)) = chars.zip((LARGEST_PART / 2).checked_sub(data.len())) else {
            envelope[field] = page.into();
            return pager.first_part(Document::Text(envelope.to_string()));
        };
        let shown = start_of(&page, chars, bytes).len();
        envelope[field] = page[..shown].into();
        let rest = pager.keep_rest(Document::Text(page), shown);
        Part { block: ContentBlock::text(envelope.to_string()), rest }
    }
}

fn is_empty(data: &Value) -> bool {
    match data {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_empty),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
