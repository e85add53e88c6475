//! A call's end as a tool result: what it cost, and what the agent should do next.

use retrywise::{Cost, Failed, Money, Reason, Report};
use retrywise_core::Rules;
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, MetaObject};
use serde_json::{Value, json};

use super::paging::{NAME as READ_MORE, Part, Rest};

/// The key in `_meta`. Not `structuredContent`, which some hosts show in place of the page.
const REPORT: &str = "retrywise/report";
/// The key in `_meta` of the cursor for the next part.
const CURSOR: &str = "retrywise/cursor";
/// Larger fields are only in the content, which comes in parts that fit in a message.
const LARGEST_REPORTED_FIELDS: usize = 256 << 10;
/// The most characters of an API's own explanation that are passed on.
const LONGEST_EXPLANATION: usize = 500;

/// Why a tool call has no page.
pub(super) enum NoPage {
    /// Nothing was sent, because of this mistake.
    Arguments(String),
    Failed {
        failed: Box<Failed>,
        /// Where to read what was paid for, and cannot pass for the page.
        cursor: Option<String>,
        /// What can be done, if the spend cap ended it.
        cap_advice: Option<String>,
    },
}

pub(super) fn success(part: Part, report: &Report, rules: &Rules) -> CallToolResult {
    let mut json = json!(report);
    if json["fields"].to_string().len() > LARGEST_REPORTED_FIELDS {
        json["fields"] = Value::Null;
    }
    with_part(part, bill(report, rules), json)
}

/// A later part of a page.
pub(super) fn free(part: Part) -> CallToolResult {
    with_part(part, cost(Cost::default()), unsent("success"))
}

fn with_part(Part { block, rest }: Part, bill: String, report: Value) -> CallToolResult {
    let (note, cursor) = rest.map(|Rest { note, cursor }| (note, cursor)).unzip();
    let notes = note.into_iter().chain([bill]).map(ContentBlock::text);
    let content = [block].into_iter().chain(notes).collect();
    with_meta(CallToolResult::success(content), report, false, cursor)
}

fn unsent(reason: &str) -> Value {
    json!({ "reason": reason, "credits": 0, "credits_uncertain": 0, "cost": null, "route": null, "tries": [] })
}

pub(super) fn failure(no_page: NoPage, rules: &Rules) -> CallToolResult {
    let error =
        |lines: &[String]| CallToolResult::error(vec![ContentBlock::text(lines.join("\n"))]);
    let (failed, cursor, cap_advice) = match no_page {
        NoPage::Failed { failed, cursor, cap_advice } => (failed, cursor, cap_advice),
        NoPage::Arguments(mistake) => {
            let advice = "Trying again will not help until the arguments are corrected.".to_owned();
            let lines = [format!("Nothing was sent: {mistake}"), advice, cost(Cost::default())];
            return with_meta(error(&lines), unsent("invalid"), false, None);
        }
    };
    let (report, mut lines) = (failed.report(), Vec::new());
    if cap_advice.is_some() {
        // The report's own advice is for whoever sets the cap.
        let what = failed.to_string().replace(report.advice().unwrap_or_default(), "");
        lines.push(format!("No page: {}", what.trim_end()));
    } else {
        lines.push(format!("No page: {failed}"));
        lines.extend(explanation(&failed));
    }
    lines.extend(cursor.as_ref().map(|cursor| {
        format!("To see what came, which is free, call {READ_MORE} with cursor \"{cursor}\".")
    }));
    lines.push(cap_advice.unwrap_or_else(|| outlook(report, rules).to_owned()));
    lines.push(bill(report, rules));
    with_meta(error(&lines), json!(report), report.reason().is_transient(), cursor)
}

fn with_meta(
    mut result: CallToolResult,
    mut report: Value,
    retryable: bool,
    cursor: Option<String>,
) -> CallToolResult {
    report["retryable"] = retryable.into();
    let mut meta = JsonObject::from_iter([(REPORT.to_owned(), report)]);
    meta.extend(cursor.map(|cursor| (CURSOR.to_owned(), cursor.into())));
    result.meta = Some(MetaObject::from(meta));
    result
}

fn outlook(report: &Report, rules: &Rules) -> &'static str {
    match report.reason() {
        _ if report.missing() => "The site has no such page, so no other arguments will help.",
        reason if reason.is_transient() => "Trying again later can help.",
        Reason::MaybeCharged => "Trying again can get the page, but may pay for it twice.",
        Reason::BadPage if !rules.has_routes() => {
            "What came was not the page. Trying again with the same arguments will not help; \
             js_render or premium_proxy may, at a higher price."
        }
        Reason::Offline => "Trying again will not help: this server fetches no new pages.",
        Reason::Account => "Trying again will not help: tell the user about the account.",
        _ => "Trying again with the same arguments will not help.",
    }
}

pub(super) fn credits(count: u64) -> String {
    format!("{count} credit{}", if count == 1 { "" } else { "s" })
}

/// Money has no currency, so the amount needs a word to tell it from credits.
pub(super) fn money(amount: Money) -> String {
    format!("{amount} in money")
}

/// The cost, in money too if there is a price, and the route if there was a choice.
fn bill(report: &Report, rules: &Rules) -> String {
    let amount = report.money().filter(|&amount| amount > Money::default());
    let amount = amount.map(|amount| format!(" That is {}.", money(amount)));
    let route =
        report.route().filter(|_| rules.has_routes()).map(|route| format!(" Route: {route}."));
    let age = report.cached_at().map(|at| at.elapsed().unwrap_or_default().as_secs());
    let cached = age.map(|age| format!(" The page is from the cache, and {age} s old."));
    [cost(report.cost())].into_iter().chain(amount).chain(route).chain(cached).collect()
}

fn cost(cost: Cost) -> String {
    match (cost.credits, cost.credits_uncertain) {
        (0, 0) => "Cost: 0 credits (not charged).".to_owned(),
        (sure, 0) => format!("Cost: {}.", credits(sure)),
        (0, unsure) => format!("Cost: up to {} may have been charged.", credits(unsure)),
        (sure, unsure) => format!("Cost: {}, and perhaps {unsure} more.", credits(sure)),
    }
}

/// The API's own words, which name the parameter that it refused. The library has blanked the key.
fn explanation(failed: &Failed) -> Option<String> {
    // After a transport failure or a paid bad page, the answer may be an earlier try's.
    let status = failed.report().verdict()?.status.filter(|_| failed.detail().is_none())?;
    let problem: Value =
        failed.answer().filter(|answer| answer.status().as_u16() == status)?.json().ok()?;
    let words = failed.secrets().blank(problem["detail"].as_str().or(problem["title"].as_str())?);
    Some(format!("The API says: {}", words.chars().take(LONGEST_EXPLANATION).collect::<String>()))
}
