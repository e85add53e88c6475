//! The settings that say what to read from a page, and how a field's source is written.

use std::sync::Arc;

use serde_json_path::JsonPath;
use toml::de::DeValue;

use super::checks::Selector;
use super::options::quoted;
use super::schema::Schema;
use super::value::Value;

/// The most fields for one host, besides its schema's.
const MOST_FIELDS: usize = 100;
const LONGEST_NAME: usize = 100;
const LONGEST_SOURCE: usize = 500;
/// A bound on nesting, since the JSONPath parser's time more than doubles with each level.
const DEEPEST_BRACKETS: i32 = 5;

/// All that is read from one host's pages. Clones are cheap.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FieldSet {
    pub(crate) schema: Option<&'static Schema>,
    pub(crate) own: OwnFields,
}

/// The user's own fields, in the order in which they were first named.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct OwnFields(Arc<Vec<Field>>);

#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub(crate) name: String,
    /// The source as it was written.
    text: String,
    pub(crate) source: Source,
    /// The field's value is a list, however many matches there are.
    pub(crate) is_a_list: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Source {
    Text(Selector),
    Attribute(Selector, String),
    Markdown(Selector),
    JsonLd { type_name: String, path: String },
    Json(JsonPath),
}

impl FieldSet {
    pub(crate) fn is_empty(&self) -> bool {
        self.schema.is_none() && self.own.0.is_empty()
    }

    /// The schema's names, and then the others.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        let of_schema = || self.schema.into_iter().flat_map(Schema::names);
        let own = self.own.0.iter().map(|field| field.name.as_str());
        let others = own.filter(move |name| !of_schema().any(|taken| taken == *name));
        of_schema().map(|name| -> &str { name }).chain(others)
    }

    pub(crate) fn own(&self, name: &str) -> Option<&Field> {
        self.own.0.iter().find(|field| field.name == name)
    }

    /// The first field that an answer other than HTML cannot give, with the kind that it needs.
    pub(crate) fn first_unreadable(&self, may_be_json: bool) -> Option<(&str, &'static str)> {
        self.names().find_map(|name| match self.own(name).map(|field| &field.source) {
            Some(Source::Json(_)) => (!may_be_json).then_some((name, "JSON")),
            _ => Some((name, "HTML")),
        })
    }

    /// The sources and the schema's data, in a form that stays the same from release to release.
    pub(crate) fn describe(&self) -> String {
        format!("{} {}", self.own.toml(), self.schema.map_or("", |schema| schema.text))
    }
}

impl PartialEq for Field {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.text) == (&other.name, &other.text)
    }
}

/// One field, as the setting `fields` reads it.
pub(super) fn one_field(name: &str, source: &str) -> String {
    format!("{{{} = {}}}", quoted(name), quoted(source))
}

impl Value for OwnFields {
    fn read(text: &str) -> Result<Self, String> {
        const FORM: &str = "write them like { title = \"h1\" }, or under [fields]";
        let value = DeValue::parse(text).map_err(|_| FORM)?;
        let mut entries: Vec<_> = value.get_ref().as_table().ok_or(FORM)?.iter().collect();
        entries.sort_by_key(|(name, _)| name.span().start);
        let fields = entries.into_iter().map(|(name, source)| {
            let (name, source) = (name.get_ref(), source.get_ref().as_str().ok_or(FORM)?);
            Field::new(name, source.trim()).map_err(|why| format!("{name:?}: {why}"))
        });
        Ok(Self(Arc::new(fields.collect::<Result<_, String>>()?)))
    }

    /// These fields add to a lower layer's fields, and replace any of the same name.
    fn lay_over(self, lower: &mut Self) -> Result<(), String> {
        let all = Arc::make_mut(&mut lower.0);
        for field in Arc::unwrap_or_clone(self.0) {
            match all.iter().position(|known| known.name == field.name) {
                Some(at) => all[at] = field,
                None if all.len() < MOST_FIELDS => all.push(field),
                None => return Err(format!("a host may have {MOST_FIELDS}; leave some out")),
            }
        }
        Ok(())
    }

    fn toml(&self) -> String {
        let pairs =
            self.0.iter().map(|field| format!("{} = {}", quoted(&field.name), quoted(&field.text)));
        format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
    }
}

impl Field {
    fn new(name: &str, text: &str) -> Result<Self, String> {
        check_name(name)?;
        if text.len() > LONGEST_SOURCE {
            return Err(format!("a source may have {LONGEST_SOURCE} bytes; shorten it"));
        }
        let of_all = text.strip_prefix("all:").map(str::trim_start);
        let written = of_all.unwrap_or(text);
        let source = Source::read(written)?;
        let is_a_list = match source {
            Source::Markdown(_) if of_all.is_some() => {
                return Err("markdown: reads one element; leave all: out".to_owned());
            }
            Source::Json(_) => of_all.is_some() || may_match_several(written),
            _ => of_all.is_some(),
        };
        Ok(Self { name: name.to_owned(), text: text.to_owned(), source, is_a_list })
    }
}

fn check_name(name: &str) -> Result<(), String> {
    let is_plain = |letter: char| match letter.is_ascii() {
        true => letter.is_ascii_alphanumeric() || "_-. ".contains(letter),
        false => !letter.is_control() && letter != char::REPLACEMENT_CHARACTER,
    };
    let starts_well = name.starts_with(|first: char| first.is_alphanumeric() || first == '_');
    if !starts_well || name.len() > LONGEST_NAME || !name.chars().all(is_plain) {
        Err(format!("a name has up to {LONGEST_NAME} bytes of letters, digits and _; rename it"))
    } else {
        Ok(())
    }
}

impl Source {
    fn read(text: &str) -> Result<Self, String> {
        if let Some(selector) = text.strip_prefix("markdown:") {
            Selector::read(selector).map(Self::Markdown)
        } else if let Some(rest) = text.strip_prefix("ld:") {
            let is_a_step = |step: &str| !step.is_empty() && !step.contains([' ', '[', '*']);
            let parts =
                rest.trim().split_once('.').filter(|_| rest.trim().split('.').all(is_a_step));
            let (type_name, path) = parts.ok_or_else(|| {
                format!(
                    "{text:?} is not a type and a path; write it like \"ld:Product.brand.name\""
                )
            })?;
            Ok(Self::JsonLd { type_name: type_name.to_owned(), path: path.to_owned() })
        } else if text.starts_with('$') {
            json_path(text).map(Self::Json)
        } else if let Some((selector, rest)) = text.rsplit_once("::attr") {
            let name = rest.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
            let name = name
                .map(|name| name.trim_matches([' ', '"', '\'']))
                .filter(|name| !name.is_empty());
            let name = name.ok_or_else(|| {
                format!("{text:?} names no attribute; write it like \"a::attr(href)\"")
            })?;
            Ok(Self::Attribute(Selector::read(selector)?, name.to_ascii_lowercase()))
        } else {
            Selector::read(text).map(Self::Text)
        }
    }
}

fn json_path(text: &str) -> Result<JsonPath, String> {
    let mut depth = 0;
    for mark in outside_quotes(text) {
        depth += i32::from("[(".contains(mark)) - i32::from("])".contains(mark));
        if depth > DEEPEST_BRACKETS {
            return Err(format!("JSONPath may nest {DEEPEST_BRACKETS} brackets; simplify it"));
        }
    }
    JsonPath::parse(text).map_err(|error| {
        format!("{text:?} is not JSONPath ({error}); write it like \"$.items[0].name\"")
    })
}

/// Whether a JSONPath has a wildcard, a filter, a slice, a union or a descent. RFC 9535 calls other
/// paths singular.
fn may_match_several(json_path: &str) -> bool {
    let marks: String = outside_quotes(json_path).collect();
    marks.contains(['*', '?', ':', ',']) || marks.contains("..")
}

fn outside_quotes(json_path: &str) -> impl Iterator<Item = char> {
    let (mut open_quote, mut is_escaped) = (None, false);
    json_path.chars().filter(move |&mark| {
        match open_quote {
            None if matches!(mark, '"' | '\'') => open_quote = Some(mark),
            None => return true,
            Some(quote) if mark == quote && !is_escaped => open_quote = None,
            Some(_) => is_escaped = mark == '\\' && !is_escaped,
        }
        false
    })
}
