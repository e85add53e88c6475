//! The `extract` tool. The comments on its arguments are what the agent reads.

use retrywise::{Client, RequestBuilder};
use rmcp::model::{ContentBlock, JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::content;
use super::dialect::Params;
use super::result::NoPage;

pub(super) const NAME: &str = "extract";

const DESCRIPTION: &str = "Get one web page's data, such as a product or an article, as JSON. Each \
    page costs credits, and the result says how many. The URL alone is usually enough. If \"empty\" \
    is true, no field had a value. For the whole page, use scrape.";

/// The arguments of ZenRows' own `extract` tool.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Extract {
    /// The page's http or https URL.
    url: String,
    /// auto: fields made for the site. autoparse: a general parser. css: your css_extractor.
    #[schemars(extend("default" = "auto"))]
    mode: Option<Mode>,
    /// For mode css: a JSON object of names to CSS selectors, such as {"title":"h1"}.
    css_extractor: Option<String>,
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
    /// A CSS selector to wait for. Needs a browser.
    wait_for: Option<String>,
    /// Milliseconds to wait after the page loads. Needs a browser.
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
        Tool::new(NAME, DESCRIPTION, JsonObject::new()).with_input_schema::<Self>().annotate(
            ToolAnnotations::with_title("Extract a page's data").read_only(true).open_world(true),
        )
    }

    pub(super) fn request(&self, client: &Client) -> Result<RequestBuilder, NoPage> {
        if self.css_extractor.is_some() && self.mode() != Mode::Css {
            return Err(NoPage::Arguments("css_extractor needs mode=css".into()));
        }
        let mut params = Params::default();
        match self.mode() {
            Mode::Auto => params.text("extract", Some("auto")),
            Mode::Autoparse => params.flag("autoparse", true),
            Mode::Css => params.text("css_extractor", self.css_extractor.as_deref()),
        }
        if !params.has_any(&["extract", "autoparse", "css_extractor"]) {
            return Err(NoPage::Arguments("mode=css needs css_extractor".into()));
        }
        params.flag("js_render", self.js_render == Some(true));
        params.flag("premium_proxy", self.premium_proxy == Some(true));
        let automatic =
            self.mode_auto != Some(false) && !params.has_any(&["js_render", "premium_proxy"]);
        params.text("mode", automatic.then_some("auto"));
        params.country(self.proxy_country.as_deref());
        params.text("wait_for", self.wait_for.as_deref());
        params.wait(self.wait)?;
        Ok(params.request(client, &self.url)?.fallback(self.fallback_autoparse != Some(false)))
    }

    fn mode(&self) -> Mode {
        self.mode.unwrap_or(if self.css_extractor.is_some() { Mode::Css } else { Mode::Auto })
    }

    /// The answer, in the envelope that ZenRows' own tool gives it.
    pub(super) fn content(
        &self,
        body: &[u8],
        fell_back: bool,
        max_chars: usize,
    ) -> Vec<ContentBlock> {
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
        let without_page = envelope.to_string();
        // The page gives way first, so that the JSON stays whole if the data fits.
        match (page, max_chars.checked_sub(without_page.chars().count())) {
            (Some((field, page)), Some(room)) => {
                let (kept, note) = content::cut(&page, room);
                envelope[field] = kept.into();
                [ContentBlock::text(envelope.to_string())].into_iter().chain(note).collect()
            }
            _ => content::of_text(&without_page, max_chars),
        }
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
