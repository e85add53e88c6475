//! The `scrape` tool. The comments on its arguments are what the agent reads.

use std::collections::BTreeMap;

use retrywise::RequestBuilder;
use rmcp::model::{Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::Deserialize;

use super::dialect::{Params, Tier};
use super::result::NoPage;
use super::schema::{self, Actions, Selectors, TextOr, Words};

pub(super) const NAME: &str = "scrape";

const DESCRIPTION: &str = "Get one web page as Markdown, text, HTML, a PDF or a screenshot. Each \
    page costs credits, and the result says how many. The URL alone is usually enough: js_render \
    and premium_proxy fix a dearer tier. With fields or schema it gives only those values, as JSON.";

/// The arguments of ZenRows' own `scrape` tool, its `extract` tool's `mode_auto`, and our fields.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Scrape {
    /// The page's http or https URL.
    pub(super) url: String,
    /// Always load the page in a browser. Costs more.
    js_render: Option<bool>,
    /// Always use residential proxies. Costs more.
    premium_proxy: Option<bool>,
    /// Let the API choose the cheapest tier that works. False sends a plain request.
    #[schemars(extend("default" = true))]
    mode_auto: Option<bool>,
    /// The two-letter code of the country to fetch from, such as US.
    proxy_country: Option<String>,
    /// The page's format. Ignored with fields, schema, autoparse, css_extractor, outputs or a screenshot.
    #[schemars(extend("default" = "markdown"))]
    response_type: Option<Format>,
    /// Return the page's main data as JSON.
    autoparse: Option<bool>,
    /// Return only these parts, as JSON. An object of names to CSS selectors: {"title":"h1"}.
    css_extractor: Option<TextOr<Selectors>>,
    /// Return only these kinds of data, as JSON: a list such as emails,links,headings, or *.
    outputs: Option<TextOr<Words>>,
    /// A CSS selector to wait for. It turns the browser on.
    wait_for: Option<String>,
    /// Milliseconds to wait after the page loads. It turns the browser on.
    #[schemars(range(max = 30_000))]
    wait: Option<u32>,
    /// An array of browser actions to take first, each such as {"click":"#more"}.
    js_instructions: Option<TextOr<Actions>>,
    /// Return an image of the top of the page.
    screenshot: Option<bool>,
    /// Return an image of the whole page.
    screenshot_fullpage: Option<bool>,
    /// Return an image of the element with this CSS selector.
    screenshot_selector: Option<String>,
    /// Return only these values, at no extra cost. An object of names to sources: a CSS selector
    /// for its text, "a::attr(href)", "all:li" for a list, "markdown:article",
    /// "ld:Product.brand.name" for JSON-LD, or JSONPath such as "$.items[0].name".
    fields: Option<TextOr<Selectors>>,
    /// product returns sku, name, price, currency and availability, from the page's structured data.
    schema: Option<Schema>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum Schema {
    Product,
    None,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum Format {
    Markdown,
    Plaintext,
    Pdf,
    Html,
}

impl Format {
    /// HTML is what comes when nothing is asked for.
    fn param(self) -> Option<&'static str> {
        match self {
            Self::Markdown => Some("markdown"),
            Self::Plaintext => Some("plaintext"),
            Self::Pdf => Some("pdf"),
            Self::Html => None,
        }
    }
}

impl Scrape {
    pub(super) fn tool() -> Tool {
        // `js_instructions` can click and type, and so do whatever a visitor can.
        let hints = ToolAnnotations::with_title("Scrape a page").read_only(false).destructive(true);
        Tool::new(NAME, DESCRIPTION, schema::of::<Self>()).annotate(hints.open_world(true))
    }

    /// Has the request read the call's own fields.
    pub(super) fn add_fields(&self, mut request: RequestBuilder) -> Result<RequestBuilder, NoPage> {
        const FORM: &str = r#"fields: give an object of names to sources, such as {"title":"h1"}"#;
        let fields = schema::text(self.fields.as_ref()).unwrap_or("{}");
        let fields: BTreeMap<String, String> =
            serde_json::from_str(fields).map_err(|_| NoPage::Arguments(FORM.into()))?;
        for (name, source) in fields {
            request = request.field(name, source);
        }
        Ok(match self.schema {
            Some(Schema::Product) => request.schema("product"),
            Some(Schema::None) => request.schema("none"),
            None => request,
        })
    }

    fn has_fields(&self) -> bool {
        schema::text(self.fields.as_ref()).is_some() || matches!(self.schema, Some(Schema::Product))
    }

    pub(super) fn params(&self, prefers_markdown: bool) -> Result<Params, NoPage> {
        let mut params = Params::default();
        params.country(self.proxy_country.as_deref());
        params.flag("autoparse", self.autoparse == Some(true));
        params.text("css_extractor", schema::text(self.css_extractor.as_ref()));
        params.text("outputs", schema::text(self.outputs.as_ref()));
        params.text("wait_for", self.wait_for.as_deref());
        params.wait(self.wait)?;
        params.text("js_instructions", schema::text(self.js_instructions.as_ref()));
        params.flag("screenshot_fullpage", self.screenshot_fullpage == Some(true));
        params.text("screenshot_selector", self.screenshot_selector.as_deref());

        let screenshot = self.screenshot == Some(true)
            || params.has_any(&["screenshot_fullpage", "screenshot_selector"]);
        params.flag("screenshot", screenshot);

        let is_a_page = !params.has_any(&["autoparse", "css_extractor", "outputs", "screenshot"]);
        let usual = prefers_markdown.then_some(Format::Markdown);
        let format = self.response_type.or(usual).filter(|_| is_a_page && !self.has_fields());
        params.text("response_type", format.and_then(Format::param));

        let tier = Tier {
            browser: self.js_render == Some(true),
            premium: self.premium_proxy == Some(true),
            automatic: self.mode_auto,
        };
        Ok(params.at(tier))
    }
}
