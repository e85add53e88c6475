//! What a call says on stderr.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use retrywise::{Answer, Failed, Provider, Report, Response, Try};
use serde_json::Value;

use crate::exit::Exit;
use crate::price::PricePerGb;
use crate::{console, show};

pub(super) fn retry(failed: &Try) {
    let wait = show::duration(failed.wait.unwrap_or_default());
    console::say(format_args!(
        "{}; retrying in {wait}",
        show::foreign(&failed.verdict.to_string())
    ));
}

pub(super) fn fallback(report: &Report) {
    if report.fell_back() {
        console::warn("Extract does not serve this page, so the call fell back to Autoparse");
    }
}

pub(super) fn success(provider: Provider, page: &Response, took: Duration) {
    if let Some(fetched_at) = page.report().cached_at() {
        return console::say(format_args!(
            "{}: {} from the cache, fetched {} ago",
            page.status().as_u16(),
            show::bytes(page.bytes().len() as u64),
            show::duration(fetched_at.elapsed().unwrap_or_default()),
        ));
    }
    let first = page.tries().first().map(|first| &*first.route);
    if let Some(route) = page.report().route().filter(|&last| Some(last) != first) {
        console::say(format_args!("The page came by the route {route}."));
    }
    let cost = if provider.is_api() {
        show::credits(page.cost())
    } else {
        format!("{} on the wire", show::bytes(page.cost().bytes))
    };
    console::say(format_args!(
        "{}: {} in {}, {}, {cost}",
        page.status().as_u16(),
        show::bytes(page.bytes().len() as u64),
        show::duration(took),
        show::count(page.tries().len() as u64, "try", "tries"),
    ));
}

pub(super) fn failure(provider: Provider, failed: &Failed) {
    let report = failed.report();
    console::error(report);
    let last_charge = report.verdict().map_or(0, |verdict| verdict.cost.credits_at_most());
    if report.cost().credits_at_most() > last_charge {
        console::say(format_args!("  all tries together: {}", show::credits(report.cost())));
    }
    if let Some(detail) = failed.detail() {
        // Any answer is then an earlier try's, and explains nothing.
        console::say(format_args!("  cause: {}", show::foreign(detail)));
    } else if let Some(answer) = failed.answer().filter(|_| provider.is_api()) {
        if let Some(words) = explanation(answer) {
            let words = show::foreign(&failed.secrets().blank(&words));
            console::say(format_args!("  {provider} says: {words}"));
        }
        if let Some(id) = answer.request_id() {
            console::say(format_args!("  request id: {}", show::foreign(id)));
        }
    }
}

pub(super) fn kept(file: io::Result<PathBuf>) {
    match file {
        Ok(file) => {
            console::say(format_args!("  the body is kept as it came in {}", file.display()))
        }
        Err(error) => console::say(format_args!("  the body could not be kept: {error}")),
    }
}

pub(super) fn cost(report: &Report, price: Option<PricePerGb>) {
    if let Some(price) = price {
        let cost = price.explain(report.cost().bytes, super::bytes_on_failures(report));
        console::say(format_args!("Cost: {cost}."));
    } else if let Some(cost) = report.money() {
        console::say(format_args!("Cost: {cost}."));
    }
}

pub(super) fn interrupted(provider: Provider) -> Exit {
    let risk = if provider.is_api() { "charged" } else { "acted on" };
    console::say(format_args!("interrupted; a try that was in flight may still be {risk}"));
    Exit::Interrupted
}

/// The title and the detail of a problem document.
fn explanation(answer: &Answer) -> Option<String> {
    let problem: Value = answer.json().ok()?;
    let mut parts: Vec<_> =
        ["title", "detail"].iter().filter_map(|field| problem[field].as_str()).collect();
    parts.dedup();
    (!parts.is_empty()).then(|| parts.join(": "))
}
