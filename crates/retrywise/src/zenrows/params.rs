//! A typed setter for each of ZenRows' parameters.

use std::fmt::Display;
use std::time::Duration;

use serde::Serialize;

use super::{Device, ExtractMode, Output, Resource, ResponseType, ScreenshotFormat};
use crate::client::RequestBuilder;
use crate::marker::ZenRows;

/// # ZenRows parameters
///
/// "Needs a browser" means [`js_render`](Self::js_render) or [`mode_auto`](Self::mode_auto).
/// A switch set to `false`, or an empty list, is left out of the request unless its setter says
/// otherwise. For a parameter or a value that is missing here, use [`param`](Self::param).
impl<M> RequestBuilder<ZenRows, M> {
    /// Loads the page in a browser: 5 credits, or 25 with a premium proxy.
    pub fn js_render(self, on: bool) -> Self {
        self.flag("js_render", on)
    }

    /// Goes through a residential address: 10 credits, or 25 with a browser.
    pub fn premium_proxy(self, on: bool) -> Self {
        self.flag("premium_proxy", on)
    }

    /// Sets `mode=auto`: ZenRows finds the cheapest tier that works, for 1 to 25 credits.
    /// It cannot go with `js_render` or `premium_proxy`.
    pub fn mode_auto(self, on: bool) -> Self {
        if on { self.param("mode", "auto") } else { self.without("mode") }
    }

    /// The proxy's country, in two letters. Needs `premium_proxy` or `mode_auto`.
    pub fn proxy_country(self, country: impl AsRef<str>) -> Self {
        let country = country.as_ref();
        if country.len() != 2 || !country.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            return self.refuse("proxy_country must be two letters, such as \"us\"".to_owned());
        }
        self.param("proxy_country", country.to_ascii_lowercase())
    }

    /// Requests with the same id, up to 99999, share an address for 10 minutes.
    pub fn session_id(self, id: u32) -> Self {
        self.param("session_id", id)
    }

    /// Whether headers reach the target. They do by default, so this is only for sending `false`.
    pub fn custom_headers(self, on: bool) -> Self {
        self.param("custom_headers", on)
    }

    /// Answers with the target's own status in place of 422. Such an answer may be charged, so it
    /// is retried only when it shows that it was not.
    pub fn original_status(self, on: bool) -> Self {
        self.flag("original_status", on)
    }

    /// The target's statuses whose pages you want. Each is charged, and counts as a success.
    pub fn allowed_status_codes(self, statuses: impl IntoIterator<Item = u16>) -> Self {
        self.list("allowed_status_codes", statuses)
    }

    /// Waits this long after the page has loaded, in whole milliseconds. Needs a browser.
    pub fn wait(self, wait: Duration) -> Self {
        self.param("wait", wait.as_millis())
    }

    /// Waits until this CSS selector matches. Needs a browser.
    pub fn wait_for(self, selector: impl Into<String>) -> Self {
        self.param("wait_for", selector.into())
    }

    /// Steps for the browser, as a JSON array: `json!([{"click": ".more"}])`. Needs a browser.
    pub fn js_instructions(self, steps: impl Serialize) -> Self {
        self.json("js_instructions", steps, '[', r#"an array, such as json!([{"click": "a"}])"#)
    }

    /// Answers with JSON that holds the HTML and the page's own requests. Needs a browser.
    pub fn json_response(self, on: bool) -> Self {
        self.flag("json_response", on)
    }

    /// What the browser does not load, in place of ZenRows' default. An empty list blocks nothing.
    pub fn block_resources(self, resources: impl IntoIterator<Item = Resource>) -> Self {
        let resources = with_commas(resources).unwrap_or_else(|| "none".to_owned());
        self.param("block_resources", resources)
    }

    /// The browser window's width, in pixels.
    pub fn window_width(self, pixels: u32) -> Self {
        self.param("window_width", pixels)
    }

    /// The browser window's height, in pixels.
    pub fn window_height(self, pixels: u32) -> Self {
        self.param("window_height", pixels)
    }

    /// What the request appears to come from.
    pub fn device(self, device: Device) -> Self {
        self.param("device", device)
    }

    /// Converts the page. A PDF needs `js_render`. It cannot go with `outputs`.
    pub fn response_type(self, response_type: ResponseType) -> Self {
        self.param("response_type", response_type)
    }

    /// Answers with JSON picked out by CSS selectors: `json!({"links": "a @href"})`.
    pub fn css_extractor(self, selectors: impl Serialize) -> Self {
        self.json("css_extractor", selectors, '{', r#"an object, such as json!({"title": "h1"})"#)
    }

    /// Answers with these kinds of data, as JSON.
    pub fn outputs(self, outputs: impl IntoIterator<Item = Output>) -> Self {
        self.list("outputs", outputs)
    }

    /// Answers with the page's data as JSON. ZenRows has deprecated it in favour of Extract.
    pub fn autoparse(self, on: bool) -> Self {
        self.flag("autoparse", on)
    }

    /// Goes through Extract, in this mode.
    pub fn extract_mode(self, mode: ExtractMode) -> Self {
        self.extract(mode.to_string())
    }

    /// The only fields that Extract returns, with dots for nested ones.
    pub fn extract_fields(self, fields: impl IntoIterator<Item = impl Display>) -> Self {
        self.list("extract_fields", fields)
    }

    /// Answers with an image of the page. Needs a browser.
    pub fn screenshot(self, on: bool) -> Self {
        self.flag("screenshot", on)
    }

    /// The screenshot takes in the whole page.
    pub fn screenshot_fullpage(self, on: bool) -> Self {
        self.flag("screenshot_fullpage", on)
    }

    /// The screenshot takes in only what this CSS selector matches.
    pub fn screenshot_selector(self, selector: impl Into<String>) -> Self {
        self.param("screenshot_selector", selector.into())
    }

    /// The screenshot's format. The default is PNG.
    pub fn screenshot_format(self, format: ScreenshotFormat) -> Self {
        self.param("screenshot_format", format)
    }

    /// A JPEG screenshot's quality, from 1 to 100.
    pub fn screenshot_quality(self, quality: u8) -> Self {
        if !(1..=100).contains(&quality) {
            return self.refuse(format!("screenshot_quality must be from 1 to 100, not {quality}"));
        }
        self.param("screenshot_quality", quality)
    }

    /// `false` is the API's default, and may count as a conflict if it is spelled out.
    fn flag(self, name: &str, on: bool) -> Self {
        if on { self.param(name, true) } else { self.without(name) }
    }

    fn list(self, name: &str, items: impl IntoIterator<Item = impl Display>) -> Self {
        match with_commas(items) {
            Some(list) => self.param(name, list),
            None => self.without(name),
        }
    }

    /// Checking how it opens catches JSON passed as text, which would be encoded twice.
    fn json(self, name: &str, value: impl Serialize, opening: char, wanted: &str) -> Self {
        match serde_json::to_string(&value) {
            Ok(json) if json.starts_with(opening) => self.param(name, json),
            Ok(_) => self.refuse(format!("{name} must be {wanted}; give JSON text to param()")),
            Err(why) => self.refuse(format!("{name} cannot be written as JSON: {why}")),
        }
    }
}

fn with_commas(items: impl IntoIterator<Item = impl Display>) -> Option<String> {
    items.into_iter().map(|item| item.to_string()).reduce(|list, item| list + "," + &item)
}
