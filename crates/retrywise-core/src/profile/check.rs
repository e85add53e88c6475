//! Finds the mistakes in a provider file that involve more than one value.

use super::schema::{Api, Envelope, Key, Profile, Ruling};
use super::values::is_a_word;
use super::wire::parse_base_url;
use crate::types::Charge;

/// A bound on the tiers, since a host has a breaker for each.
const MAX_TIERS: usize = 32;

/// The path of the key that is wrong, and the fix.
pub(super) type Mistake = (String, &'static str);

fn first<const N: usize>(checks: [(bool, &str, &'static str); N]) -> Option<Mistake> {
    checks.into_iter().find(|&(is_wrong, ..)| is_wrong).map(|(_, path, fix)| (path.into(), fix))
}

pub(super) fn mistake(profile: &Profile) -> Option<Mistake> {
    let Profile { name, api, envelope, tiers, .. } = profile;
    let is_a_name = is_a_word(name, "-_") && !name.contains(char::is_uppercase);
    let last_tier = format!("tiers.{}", tiers.len().saturating_sub(1));
    first([
        (!is_a_name, "name", "write the name in lower-case letters, digits and dashes"),
        (api.is_none(), "name", "there is no [api]; add one, with the url and the key"),
        (name == "direct", "name", "\"direct\" means no API at all; choose another name"),
        (
            !profile.outputs.is_empty()
                && envelope.as_ref().is_none_or(|envelope| envelope.body.is_empty()),
            "outputs",
            "outputs are fields of a JSON envelope; add an [envelope] with a body",
        ),
        (
            profile.limits.values().any(|[least, most]| least > most),
            "limits",
            "write the least and then the most, like [0, 15000]",
        ),
        (
            profile.usage.as_ref().is_some_and(|usage| !usage.has_a_count()),
            "usage",
            "say where the count is, with left, used, money_left or money_used",
        ),
        (
            profile.usage.as_ref().is_some_and(|usage| {
                usage
                    .key
                    .as_ref()
                    .or(api.as_ref().map(|api| &api.key))
                    .is_some_and(|key| matches!(key, Key::Field(_)))
            }),
            "usage",
            "the count is asked for with a GET, which has no fields; give a key such as \"bearer\"",
        ),
        (tiers.len() > MAX_TIERS, &last_tier, "there are more than 32 tiers; merge some"),
        (
            tiers.last().is_none_or(|tier| !tier.when.is_empty()),
            &last_tier,
            "some requests would have no price; add a last [[tiers]] with credits and no `when`",
        ),
    ])
    .or_else(|| api.as_ref()?.mistake())
    .or_else(|| envelope.as_ref()?.mistake())
    .or_else(|| in_conflicts(profile))
    .or_else(|| in_rows(profile))
}

impl Api {
    fn mistake(&self) -> Option<Mistake> {
        let forwards_as_they_are = self
            .headers
            .as_ref()
            .is_some_and(|headers| headers.prefix.is_none() && headers.field.is_none());
        let takes_other_methods = self.methods.iter().any(|method| method.0 != http::Method::GET);
        let has_fields = matches!(self.key, Key::Field(_))
            || self.method_field.is_some()
            || self.body.is_some()
            || self.headers.as_ref().is_some_and(|headers| headers.list);
        first([
            (
                parse_base_url(&self.url).is_err() || self.url.contains('@'),
                "api.url",
                "write the url like \"https://api.example.com/v1/\", with no login and no query",
            ),
            (
                !is_a_word(&self.key_variable, "_"),
                "api.key_variable",
                "give the name of an environment variable, such as \"EXAMPLE_API_KEY\"",
            ),
            (!is_a_word(&self.target, "-_."), "api.target", "name a parameter, such as \"url\""),
            (
                matches!(&self.key, Key::Query(it) | Key::Field(it) if !is_a_word(it, "-_.")),
                "api.key",
                "name the key's parameter in letters, digits and dashes",
            ),
            (self.methods.is_empty(), "api.methods", "list at least one, such as \"GET\""),
            (
                has_fields && !self.json,
                "api",
                "a key's field, method_field, body and a list of headers are parts of a JSON \
                 request; add json = true, or leave them out",
            ),
            (
                self.json && takes_other_methods && self.method_field.is_none(),
                "api.methods",
                "the API would take each of these for a GET; add method_field, or list only \"GET\"",
            ),
            (
                forwards_as_they_are && !matches!(self.key, Key::Query(_) | Key::Field(_)),
                "api.headers",
                "the API would pass the key's header on to the site; add a prefix or a field here",
            ),
        ])
    }
}

impl Envelope {
    fn mistake(&self) -> Option<Mistake> {
        let is_json = self.status.is_some() || self.default_status.is_some();
        first([
            (
                is_json == self.status_header.is_some() || is_json == self.body.is_empty(),
                "envelope",
                "give status and [[envelope.body]] for a page within JSON, or status_header alone",
            ),
            (
                self.default_status.is_some_and(|status| !(200..=999).contains(&status)),
                "envelope.default_status",
                "write a status like 200",
            ),
        ])
    }
}

fn in_conflicts(profile: &Profile) -> Option<Mistake> {
    let mut conflicts = profile.conflicts.iter();
    let at =
        conflicts.position(|conflict| conflict.needs.is_empty() == conflict.excludes.is_empty())?;
    Some((format!("conflicts.{at}"), "give either `needs` or `excludes`"))
}

fn in_rows(profile: &Profile) -> Option<Mistake> {
    let gives_a_page = |ruling| matches!(ruling, Ruling::Success | Ruling::Site);
    let mut rows = profile.rows.iter().enumerate();
    let in_a_row = rows.find_map(|(at, row)| {
        let (path, is_a_failure) = (format!("rows.{at}"), !gives_a_page(row.fix));
        let needs_an_envelope = row.fix == Ruling::Site || row.when.site_status.is_some();
        first([
            (
                is_a_failure && (row.fault.is_none() || row.meaning.is_none()),
                &path,
                "a failure needs a fault and a meaning; add them",
            ),
            (
                !is_a_failure && (row.fault.is_some() || row.signal.is_some()),
                &path,
                "only a failure has a fault or a signal; leave them out",
            ),
            (
                row.credits.is_some() && row.charged != Charge::Yes,
                &path,
                "this row has credits; write charged = \"yes\", or leave them out",
            ),
            (
                needs_an_envelope && profile.envelope.is_none(),
                &path,
                "this row is about the status in an envelope; add an [envelope]",
            ),
        ])
    });
    let has_no_page = !profile.rows.iter().any(|row| gives_a_page(row.fix));
    let fix = "no answer would be a page; add a row with fix = \"success\" or fix = \"site\"";
    in_a_row.or_else(|| first([(has_no_page, "rows", fix)]))
}
