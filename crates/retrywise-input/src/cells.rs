//! A row's other cells: some are its parameters, and all are repeated in the results.

use std::collections::{BTreeSet, HashMap, HashSet};

use retrywise_core::Provider;
use retrywise_core::secrets::{BLANK, Secrets, is_secret_param};
use serde_json::Value;

use super::columns::words;
use super::delimited::MAX_COLUMNS;
use super::{BadLine, Entry, Line, Note, Problem};

const SWITCHES: [&str; 3] = ["js_render", "premium_proxy", "screenshot"];
const OTHER_OPTIONS: [&str; 5] =
    ["proxy_country", "wait", "wait_for", "response_type", "css_extractor"];
/// Every row of the results repeats a column's name.
const MAX_NAME_BYTES: usize = 200;

pub(super) struct Cells<'a> {
    param_columns: &'a [String],
    provider: Provider,
    /// Rows share their names, and each is worked out once.
    roles: HashMap<String, Role<'a>>,
    taken: BTreeSet<&'a str>,
    unused: BTreeSet<&'static str>,
}

#[derive(Clone, Copy)]
struct Role<'a> {
    /// The parameter that the user made of it.
    param: Option<&'a str>,
    /// The option that it is named like.
    option: Option<&'static str>,
    is_secret: bool,
}

impl<'a> Cells<'a> {
    pub(super) fn new(param_columns: &'a [String], provider: Provider) -> Self {
        Self {
            param_columns,
            provider,
            roles: HashMap::new(),
            taken: BTreeSet::new(),
            unused: BTreeSet::new(),
        }
    }

    /// A table has this column, even if no row reaches it.
    pub(super) fn declare(&mut self, heading: &str) {
        self.role(heading);
    }

    /// Gives the row its parameters, and makes its cells fit to store.
    pub(super) fn apply(&mut self, line: &mut Line) {
        // A row of `failed.jsonl` has its parameters already, and their cells may be blanked.
        let given = self.param_columns.iter().filter(|name| has_param(&line.entry, name));
        self.taken.extend(given.map(String::as_str));
        for (name, text) in &mut line.columns {
            let role = self.role(name);
            let is_new = |param: &&str| !text.is_empty() && !has_param(&line.entry, param);
            match (role.param.filter(is_new), role.option.filter(is_new), &mut line.entry) {
                (Some(param), _, Ok(entry)) => match value(param, text) {
                    Ok(value) => entry.parts.own.params.push((param.to_owned(), value.to_owned())),
                    Err(problem) => line.entry = Err(BadLine::new(&entry.url, problem)),
                },
                (None, Some(option), Ok(_)) => drop(self.unused.insert(option)),
                _ => {}
            }
            if role.is_secret && !text.is_empty() {
                BLANK.clone_into(text);
            } else {
                blank_within(text);
            }
            name.truncate((0..=MAX_NAME_BYTES).rfind(|&at| name.is_char_boundary(at)).unwrap_or(0));
        }
        number_repeats(&mut line.columns);
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = Note> {
        let names = |set: &BTreeSet<&str>| {
            (!set.is_empty()).then(|| set.iter().map(|&name| name.to_owned()).collect())
        };
        let taken = names(&self.taken).map(Note::ParamColumns);
        taken.into_iter().chain(names(&self.unused).map(Note::UnusedOptions))
    }

    fn role(&mut self, name: &str) -> Role<'a> {
        if let Some(&role) = self.roles.get(name) {
            return role;
        }
        let heading = words(name);
        let is_named =
            |option: &&str| *option == name || !heading.is_empty() && words(option) == heading;
        let param = self.param_columns.iter().map(String::as_str).find(is_named);
        self.taken.extend(param);
        let option = SWITCHES.into_iter().chain(OTHER_OPTIONS).find(is_named);
        let is_secret = is_secret_param(name)
            || param.is_some_and(|param| self.provider.is_secret_param(param));
        let role = Role { param, option, is_secret };
        if self.roles.len() < MAX_COLUMNS && name.len() <= MAX_NAME_BYTES {
            self.roles.insert(name.to_owned(), role);
        }
        role
    }
}

fn has_param(entry: &Result<Entry, BadLine>, name: &str) -> bool {
    entry.as_ref().is_ok_and(|entry| entry.parts.own.params.iter().any(|param| param.0 == name))
}

/// A cell as the API wants it. Spreadsheets write `TRUE`, and data frames `500.0`. A switch that
/// is in doubt is refused, since "on" costs several times as much.
fn value<'a>(param: &str, text: &'a str) -> Result<&'a str, Problem> {
    let whole =
        text.strip_suffix(".0").filter(|digits| digits.parse::<u64>().is_ok()).unwrap_or(text);
    let is_any = |words: &[&str]| words.iter().any(|word| whole.eq_ignore_ascii_case(word));
    match SWITCHES.into_iter().find(|&switch| switch == param) {
        Some(_) if is_any(&["true", "t", "yes", "y", "on", "1"]) => Ok("true"),
        Some(_) if is_any(&["false", "f", "no", "n", "off", "0"]) => Ok("false"),
        Some(field) => Err(Problem::Field { field, expected: "true, false or empty" }),
        // `1.500` and `1,500` are one number to some, and another to the API.
        None if param == "wait" => match whole.parse::<u32>() {
            Ok(_) => Ok(whole),
            Err(_) => Err(Problem::Field { field: "wait", expected: "milliseconds, such as 1500" }),
        },
        None if is_any(&["true"]) => Ok("true"),
        None if is_any(&["false"]) => Ok("false"),
        None => Ok(text),
    }
}

/// Blanks the secrets of the URLs in a cell, and the secret members of any JSON that it is.
fn blank_within(text: &mut String) {
    if text.starts_with(['{', '['])
        && let Ok(mut json) = serde_json::from_str::<Value>(text)
    {
        if blank_members(&mut json) {
            *text = json.to_string();
        }
    } else if text.contains(['=', '@']) {
        *text = Secrets::default().blank(text);
    }
}

/// Returns whether there were any.
fn blank_members(json: &mut Value) -> bool {
    let blank_member = |(name, value): (&String, &mut Value)| match is_secret_param(name) {
        true => std::mem::replace(value, BLANK.into()) != BLANK,
        false => blank_members(value),
    };
    match json {
        Value::Object(members) => {
            members.iter_mut().map(blank_member).filter(|&blanked| blanked).count() > 0
        }
        Value::Array(items) => {
            items.iter_mut().map(blank_members).filter(|&blanked| blanked).count() > 0
        }
        Value::String(text) => {
            let blanked = Secrets::default().blank(text);
            std::mem::replace(text, blanked) != *text
        }
        _ => false,
    }
}

/// A second `price` becomes `price.1`, as in pandas. DuckDB refuses names that differ only in case.
fn number_repeats(columns: &mut [(String, String)]) {
    if columns.len() < 2 {
        return;
    }
    let (mut seen, mut repeats) = (HashSet::with_capacity(columns.len()), 0);
    for (name, _) in columns {
        let length = name.len();
        while !seen.insert(name.to_ascii_lowercase()) {
            repeats += 1;
            *name = format!("{}.{repeats}", &name[..length]);
        }
    }
}
