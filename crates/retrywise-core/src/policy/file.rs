//! Reads a policy from TOML.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::text::tidy;
use super::{Policy, PolicyError};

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
        let mut reader = Reader { text, policy: Self::default() };
        if let Some(at) = text.lines().position(|line| line.trim_start().starts_with("```")) {
            let problem = "this is a Markdown fence, not TOML; remove the ``` lines".to_owned();
            return Err(PolicyError { line: Some(at + 1), problem });
        }
        let document = DeTable::parse(text).map_err(|error| PolicyError {
            line: error.span().map(|span| reader.line_at(span.start)),
            problem: format!("this is not valid TOML: {}", error.message()),
        })?;
        reader.table(document.get_ref(), None, "")?;
        Ok(reader.policy)
    }
}

struct Reader<'a> {
    text: &'a str,
    policy: Policy,
}

impl Reader<'_> {
    fn table(
        &mut self,
        table: &DeTable<'_>,
        host: Option<&str>,
        prefix: &str,
    ) -> Result<(), PolicyError> {
        for (key, value) in table {
            let name = format!("{prefix}{}", key.get_ref());
            let line = Some(self.line_at(key.span().start));
            match value.get_ref() {
                _ if name == "hosts" && host.is_none() => self.hosts(value)?,
                DeValue::Table(inner) => self.table(inner, host, &format!("{name}."))?,
                other => self.policy.add(host, &name, as_text(other), line)?,
            }
        }
        Ok(())
    }

    fn hosts(&mut self, hosts: &Spanned<DeValue<'_>>) -> Result<(), PolicyError> {
        for (host, settings) in self.as_host_table(hosts)? {
            let settings_of_host = self.as_host_table(settings)?;
            // An unquoted [hosts.example.com] is the table `com` inside the host `example`.
            let stray = settings_of_host.iter().find(|(key, value)| {
                value.get_ref().is_table() && !["budget", "breaker"].contains(&&**key.get_ref())
            });
            if let Some((key, _)) = stray {
                return Err(self.misplaced_host(key.span().start));
            }
            self.table(settings_of_host, Some(host.get_ref()), "")?;
        }
        Ok(())
    }

    fn as_host_table<'v, 'i>(
        &self,
        value: &'v Spanned<DeValue<'i>>,
    ) -> Result<&'v DeTable<'i>, PolicyError> {
        value.get_ref().as_table().ok_or_else(|| self.misplaced_host(value.span().start))
    }

    fn misplaced_host(&self, at: usize) -> PolicyError {
        let problem = "a host's settings go under [hosts.\"example.com\"], with the quotes";
        PolicyError { line: Some(self.line_at(at)), problem: problem.to_owned() }
    }

    fn line_at(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }
}

fn as_text(value: &DeValue<'_>) -> String {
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
        DeValue::Table(_) => "a table".to_owned(),
    }
}
