//! The settings of the page checks, and how their values are read.

use cssparser::{ParseError, Parser};
use dom_query::Matcher;

use super::value::Value;

/// A bound on a selector's length, since its parser is recursive.
const LONGEST_SELECTOR: usize = 500;

/// What a successful answer must pass to count as a page.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Checks {
    pub(crate) detect_blocks: bool,
    pub(crate) expect_text: Vec<Phrase>,
    pub(crate) expect_selector: Vec<Selector>,
    pub(crate) reject_text: Vec<Phrase>,
    pub(crate) missing_text: Vec<Phrase>,
    pub(crate) missing_selector: Vec<Selector>,
    /// The selectors of the links to follow. A page with such links is a listing, and need not pass
    /// `expect_*`.
    pub(crate) follow: Vec<Selector>,
}

impl Checks {
    pub(crate) fn has_rules(&self) -> bool {
        *self != Self { detect_blocks: self.detect_blocks, ..Self::default() }
    }

    /// Whether the user has said what a good page has.
    fn expect_anything(&self) -> bool {
        !(self.expect_text.is_empty() && self.expect_selector.is_empty())
    }

    /// Whether a refreshed page that has lost its fields is a bad page. An `expect_*` check
    /// overrides this.
    pub(crate) fn insist_on_fields(&self) -> bool {
        self.detect_blocks && !self.expect_anything()
    }

    /// The name of a setting that has a selector, if any has.
    pub(crate) fn selector_setting(&self) -> Option<&'static str> {
        let settings = [
            ("expect_selector", &self.expect_selector),
            ("missing_selector", &self.missing_selector),
            ("follow", &self.follow),
        ];
        settings.into_iter().find(|(_, selectors)| !selectors.is_empty()).map(|(name, _)| name)
    }

    /// All the values, in a form that stays the same from release to release.
    pub(crate) fn describe(&self) -> String {
        let follow =
            (self.expect_anything() && !self.follow.is_empty()).then(|| self.follow.toml());
        let values = [
            self.detect_blocks.toml(),
            self.expect_text.toml(),
            self.expect_selector.toml(),
            self.reject_text.toml(),
            self.missing_text.toml(),
            self.missing_selector.toml(),
        ];
        values.into_iter().chain(follow).collect::<Vec<_>>().join(" ")
    }
}

/// Whether this setting is a list whose items may hold commas.
pub(super) fn is_list_of_texts(key: &str) -> bool {
    ["expect_text", "expect_selector", "reject_text", "missing_text", "missing_selector", "follow"]
        .contains(&key)
}

/// Writes a list of texts in the form that such a setting reads.
pub(super) fn list_of_texts(items: impl IntoIterator<Item = impl Into<String>>) -> String {
    toml::Value::from(items.into_iter().map(Into::into).collect::<Vec<String>>()).to_string()
}

/// Text to look for in a page.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Phrase(pub(crate) String);

impl Value for Phrase {
    const MAY_HOLD_COMMAS: bool = true;

    fn read(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            Err("an empty text is on every page; give some words, or [] for none".to_owned())
        } else if text.contains(char::REPLACEMENT_CHARACTER) {
            Err(format!("{text:?} has lost a character; type it again"))
        } else {
            Ok(Self(text.to_owned()))
        }
    }

    fn toml(&self) -> String {
        toml::Value::from(self.0.as_str()).to_string()
    }
}

/// A CSS selector.
#[derive(Clone, Debug)]
pub(crate) struct Selector {
    pub(crate) text: String,
    pub(crate) matcher: Matcher,
    /// The selectors between the commas, if there are several.
    parts: Vec<Self>,
}

impl Selector {
    /// Each selector of a list such as `a.card, a.next`, or else itself.
    pub(crate) fn each(&self) -> &[Self] {
        if self.parts.is_empty() { std::slice::from_ref(self) } else { &self.parts }
    }
}

impl PartialEq for Selector {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Value for Selector {
    const MAY_HOLD_COMMAS: bool = true;

    fn read(text: &str) -> Result<Self, String> {
        if text.len() > LONGEST_SELECTOR {
            return Err(format!("a selector may have {LONGEST_SELECTOR} bytes; shorten it"));
        }
        let matcher = Matcher::new(text).map_err(|_| why_no_selector(text))?;
        let parts = match &*between_commas(text) {
            [_] => Vec::new(),
            parts => parts.iter().map(|part| Self::read(part)).collect::<Result<_, _>>()?,
        };
        Ok(Self { text: text.to_owned(), matcher, parts })
    }

    fn toml(&self) -> String {
        toml::Value::from(self.text.as_str()).to_string()
    }
}

fn between_commas(text: &str) -> Vec<&str> {
    let parts = Parser::new(text).parse_comma_separated(|part| {
        let start = part.position();
        while part.next().is_ok() {}
        Ok::<_, ParseError<()>>(part.slice_from(start).trim())
    });
    parts.unwrap_or_default()
}

fn why_no_selector(text: &str) -> String {
    let is_xpath = text.trim_start_matches([' ', '(', '.']).starts_with('/')
        || text.contains("[@")
        || text.contains("text()");
    if is_xpath {
        format!(
            "{text:?} is XPath; give a CSS selector, such as \"div.price\" for //div[@class='price']"
        )
    } else if text.contains("::") {
        format!("{text:?} has a pseudo-element; leave it out, and name the element itself")
    } else {
        format!("{text:?} is not a CSS selector. Write it like \"div.price\"")
    }
}
