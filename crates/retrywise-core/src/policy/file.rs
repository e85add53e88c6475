//! Reads a policy from TOML.

use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::checks::{is_list_of_texts, list_of_texts};
use super::keys::KEYS;
use super::options::Params;
use super::routing::Section;
use super::text::check_limits;
use super::value::Value;
use super::{MAX_TEXT_BYTES, Policy, PolicyError, refuse};
use crate::types::tidy;

const HOST_FORM: &str = "a host's settings go under [hosts.\"example.com\"], with the quotes";

impl Policy {
    /// Reads the text of a policy file.
    ///
    /// ```
    /// # use retrywise_core::Policy;
    /// let policy = Policy::from_toml(r#"
    ///     preset = "standard"
    ///     retries = 5
    ///     budget.ratio = "20%"
    ///
    ///     [hosts."fragile.example"]
    ///     retries = 0
    /// "#)?;
    /// # Ok::<(), retrywise_core::PolicyError>(())
    /// ```
    pub fn from_toml(text: &str) -> Result<Self, PolicyError> {
        let text = &tidy(text);
        check_limits(text)?;
        let line_ends = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        let mut reader = PolicyReader { text, line_ends, policy: Self::default() };
        if let Some(at) = text.lines().position(|line| line.trim_start().starts_with("```")) {
            return refuse(at + 1, "this is a Markdown fence, not TOML; remove the ``` lines");
        }
        let document = DeTable::parse(text).map_err(|error| PolicyError {
            line: error.span().map(|span| reader.line_at(span.start)),
            problem: format!("this is not valid TOML: {}", error.message()),
        })?;
        reader.table(document.get_ref(), None, "")?;
        Ok(reader.policy)
    }
}

struct PolicyReader<'a> {
    text: &'a str,
    line_ends: Vec<usize>,
    policy: Policy,
}

impl PolicyReader<'_> {
    fn table(
        &mut self,
        table: &DeTable<'_>,
        host: Option<&str>,
        prefix: &str,
    ) -> Result<(), PolicyError> {
        let mut entries: Vec<_> = table.iter().collect();
        if prefix == "fields." {
            // A TOML table has no order, so sort by position: the fields become columns.
            entries.sort_by_key(|(key, _)| key.span().start);
        }
        for (key, value) in entries {
            let name = format!("{prefix}{}", key.get_ref());
            let line = Some(self.line_at(key.span().start));
            match value.get_ref() {
                _ if name == "hosts" && host.is_none() => self.hosts(value)?,
                _ if name == "accounts" && host.is_none() => self.accounts(value)?,
                _ if name == "routes" && host.is_none() => self.routes(value)?,
                source if prefix == "fields." && source.as_str().is_none() => {
                    return refuse(
                        line,
                        format!("{name}: give one source in quotes, such as \"h1\""),
                    );
                }
                DeValue::Table(inner) if name != "params" && name.len() <= MAX_TEXT_BYTES => {
                    self.table(inner, host, &format!("{name}."))?
                }
                other => self.policy.add(host, &name, as_setting(&name, other), line)?,
            }
        }
        Ok(())
    }

    fn hosts(&mut self, hosts: &Spanned<DeValue<'_>>) -> Result<(), PolicyError> {
        for (host, settings) in self.as_table(hosts, HOST_FORM)? {
            let settings_of_host = self.as_table(settings, HOST_FORM)?;
            // An unquoted [hosts.example.com] is the table `com` inside the host `example`.
            let is_unquoted = host.span().len() == host.get_ref().len();
            let stray = settings_of_host.iter().find(|(key, value)| {
                let follows_host = self.text.get(host.span().end..key.span().start) == Some(".");
                is_unquoted
                    && follows_host
                    && value.get_ref().is_table()
                    && !is_group(key.get_ref())
            });
            if let Some((key, _)) = stray {
                return Err(self.misplaced(key.span().start, HOST_FORM));
            }
            self.table(settings_of_host, Some(host.get_ref()), "")?;
        }
        Ok(())
    }

    fn accounts(&mut self, accounts: &Spanned<DeValue<'_>>) -> Result<(), PolicyError> {
        const FORM: &str = "an account's settings go under [accounts.NAME]";
        for (name, account) in self.as_table(accounts, FORM)? {
            let section = self.section(account, name.span().start, FORM)?;
            self.policy.accounts.push(Section { name: name.get_ref().to_string(), ..section });
        }
        // A TOML table has no order, so sort by line: the first account is the first choice.
        self.policy.accounts.sort_by_key(|section| section.line);
        Ok(())
    }

    fn routes(&mut self, routes: &Spanned<DeValue<'_>>) -> Result<(), PolicyError> {
        const FORM: &str = "each route goes under a [[routes]] of its own, with two brackets";
        for route in
            routes.get_ref().as_array().ok_or_else(|| self.misplaced(routes.span().start, FORM))?
        {
            self.policy.routes.push(self.section(route, route.span().start, FORM)?);
        }
        Ok(())
    }

    fn section(
        &self,
        value: &Spanned<DeValue<'_>>,
        at: usize,
        form: &str,
    ) -> Result<Section, PolicyError> {
        let entry =
            |prefix: &str, (key, value): (&Spanned<DeString<'_>>, &Spanned<DeValue<'_>>)| {
                let line = self.line_at(key.span().start);
                (format!("{prefix}{}", key.get_ref()), as_text(value.get_ref()), line)
            };
        let mut entries = Vec::new();
        for (key, value) in self.as_table(value, form)? {
            match value.get_ref().as_table().filter(|_| key.get_ref() == "spend") {
                Some(spend) => entries.extend(spend.iter().map(|pair| entry("spend.", pair))),
                None => entries.push(entry("", (key, value))),
            }
        }
        Ok(Section { line: self.line_at(at), entries, ..Section::default() })
    }

    fn as_table<'v, 'i>(
        &self,
        value: &'v Spanned<DeValue<'i>>,
        form: &str,
    ) -> Result<&'v DeTable<'i>, PolicyError> {
        value.get_ref().as_table().ok_or_else(|| self.misplaced(value.span().start, form))
    }

    fn misplaced(&self, at: usize, form: &str) -> PolicyError {
        PolicyError { line: Some(self.line_at(at)), problem: form.to_owned() }
    }

    fn line_at(&self, offset: usize) -> usize {
        1 + self.line_ends.partition_point(|&end| end < offset)
    }
}

/// Whether settings lie under this name, as they do under `budget`.
fn is_group(name: &str) -> bool {
    matches!(name, "params" | "fields")
        || KEYS
            .iter()
            .any(|key| key.name.strip_prefix(name).is_some_and(|rest| rest.starts_with('.')))
}

/// A value without the quotes or brackets that a file would give it.
pub(super) fn bare(key: &str, value: String) -> String {
    let text = value.trim();
    let is_toml = text.starts_with(['[', '"', '\'']) && text.len() <= MAX_TEXT_BYTES;
    let parsed = is_toml.then(|| DeValue::parse(text).ok()).flatten();
    parsed.map(|parsed| as_setting(key, parsed.get_ref())).unwrap_or(value)
}

fn as_setting(key: &str, value: &DeValue<'_>) -> String {
    match value {
        _ if !is_list_of_texts(key) => as_text(value),
        DeValue::Array(items) => list_of_texts(items.iter().map(|item| as_text(item.get_ref()))),
        one => list_of_texts([as_text(one)]),
    }
}

pub(super) fn as_text(value: &DeValue<'_>) -> String {
    match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(integer) => i64::from_str_radix(integer.as_str(), integer.radix())
            .map_or_else(|_| integer.to_string(), |number| number.to_string()),
        DeValue::Float(float) => float.as_str().to_owned(),
        DeValue::Boolean(boolean) => boolean.to_string(),
        DeValue::Datetime(datetime) => datetime.to_string(),
        DeValue::Array(items) => {
            items.iter().map(|item| as_text(item.get_ref())).collect::<Vec<_>>().join(",")
        }
        DeValue::Table(_) => {
            Params::of(value).map_or_else(|| "a table".to_owned(), |params| params.toml())
        }
    }
}
