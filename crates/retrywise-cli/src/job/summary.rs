//! What a job has got and paid, and what to do next.

use std::path::Path;

use retrywise::{Cost, Failure, Money, Reason};
use retrywise_jobs::{FailureGroup, Followed, Refreshed, RunBill, Saving, State, Status};

use super::{fresh, waits};
use crate::price::{Bill, PricePerGb};
use crate::show;

const CAUSES_SHOWN: usize = 8;

/// A job's status as JSON, with its cost if there is a price.
#[derive(serde::Serialize)]
pub(crate) struct Priced<'a, H> {
    #[serde(flatten)]
    status: &'a Status,
    hosts: H,
    cost_per_page: Option<Money>,
    /// Only a run has these.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) refreshed: Option<Refreshed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) this_run: Option<RunBill>,
    #[serde(flatten)]
    bill: Option<Bill>,
}

impl<'a, H> Priced<'a, H> {
    pub(crate) fn new(status: &'a Status, hosts: H, price: Option<PricePerGb>) -> Self {
        let total = &status.total;
        Self {
            status,
            hosts,
            cost_per_page: total.cost_per_page(),
            refreshed: None,
            this_run: None,
            bill: price.map(|price| price.bill(total.bytes_on_failures)),
        }
    }
}

/// What became of the pages that were due again, if any were.
pub(crate) fn refreshes(refreshed: &Refreshed) -> Option<String> {
    let parts = [
        (refreshed.changed, "changed"),
        (refreshed.unchanged, "unchanged"),
        (refreshed.missing, "missing"),
        (refreshed.failed, "could not be fetched"),
        (refreshed.left, "left for the next run"),
    ];
    let parts = parts.iter().filter(|(count, _)| *count > 0);
    let parts: Vec<_> =
        parts.map(|(count, how)| format!("{} {how}", show::number(*count))).collect();
    (!parts.is_empty()).then(|| format!("Of the pages that were due again: {}.", parts.join(", ")))
}

pub(crate) fn links(Followed { urls, forbidden, .. }: &Followed) -> String {
    let forbidden = forbidden.as_deref().map(show::foreign);
    let forbidden = forbidden.map(|url| format!(" robots.txt forbids others, such as {url}"));
    format!("Links lead to {}.{}", show::count(*urls, "URL", "URLs"), forbidden.unwrap_or_default())
}

/// The totals are of all the job's runs, so a later run says its own part.
pub(crate) fn this_run(own: RunBill, status: &Status) -> Option<String> {
    let credits = status.total.credits + status.total.credits_uncertain;
    let bill = match credits {
        0 if own.bytes < status.total.bytes => show::bytes(own.bytes),
        _ if own.credits < credits => show::count(own.credits, "credit", "credits"),
        _ => return None,
    };
    Some(format!("This run took {bill}. The totals are of all the job's runs."))
}

/// People move pages out of the folder, so this is said and nothing more.
pub(crate) fn lost(status: &Status) -> Option<String> {
    (status.lost > 0).then(|| {
        format!(
            "The folder has lost {}: moved, deleted or changed in size. Only --resend lost \
             fetches such a page again.",
            show::count(status.lost, "page", "pages")
        )
    })
}

/// Pages, tries and the bill, and why anything is missing.
pub(crate) fn totals(status: &Status, price: Option<PricePerGb>) -> String {
    let total = &status.total;
    let mut bill = show::bytes(total.bytes);
    if total.credits + total.credits_uncertain > 0 || status.provider.as_deref() != Some("direct") {
        bill = show::credits(Cost::new(total.credits, total.credits_uncertain, 0));
        if total.credits_on_failures > 0 {
            bill += &format!(" ({} of it for no page)", show::number(total.credits_on_failures));
        }
    } else if total.bytes_on_failures > 0 {
        bill += &format!(" ({} of it on failures)", show::bytes(total.bytes_on_failures));
    }
    let mut lines = vec![format!(
        "{} of {}, in {}, for {bill}.",
        show::number(total.done),
        show::count(total.requests - total.invalid - total.unlisted, "page", "pages"),
        show::count(total.tries, "try", "tries"),
    )];
    let each = total.cost_per_page().map(|each| format!(" That is {each} for each page."));
    let cost = price.map(|price| price.explain(total.bytes, total.bytes_on_failures));
    if let Some(cost) = cost.filter(|_| total.credits == 0).or(total.cost.map(|it| it.to_string()))
    {
        lines.push(format!("Cost: {cost}.{}", each.unwrap_or_default()));
    }
    lines.extend(by_route(status));
    if status.cached > 0 {
        lines.push(format!("{} from the cache.", show::count(status.cached, "page", "pages")));
    }
    let mut add = |count, what: String| {
        lines.extend((count > 0).then(|| format!("{:>9} {what}", show::number(count))));
    };
    let (shown, rest) = status.set_aside.split_at(status.set_aside.len().min(CAUSES_SHOWN));
    shown.iter().for_each(|cause| add(cause.count, describe(cause)));
    add(rest.iter().map(|cause| cause.count).sum(), "set aside for other causes".to_owned());
    add(total.invalid, State::Invalid.to_string());
    add(total.pending, State::Pending.to_string());
    add(total.unlisted, "no longer in the input, and not counted".to_owned());
    if let hosts @ [_, ..] = &*status.outlook.stopped_hosts {
        lines.push(format!(
            "No more was bought from {}, whose answers turned bad.",
            hosts.join(", ")
        ));
    }
    if status.set_aside.iter().any(|it| it.reason.as_deref() == Some(Reason::Budget.name())) {
        lines.push("The retry budget cost pages; --set budget.enabled=false lifts it.".to_owned());
    }
    if status.set_aside.iter().any(|it| it.code.as_deref() == Some(Failure::TooLarge.name())) {
        lines.push(
            "Answers over limits.answer are paid for and dropped; raise it before you resend them, \
             as in --set limits.answer=1GiB."
                .to_owned(),
        );
    }
    let handshakes = [Failure::Certificate, Failure::Tls].map(|failure| Some(failure.name()));
    if status.set_aside.iter().any(|cause| handshakes.contains(&cause.code.as_deref())) {
        lines.push("`retrywise fetch URL` says why a TLS handshake fails, and what to do.".into());
    }
    lines.extend(lost(status));
    let has_a_table = total.done > 0 && !status.running;
    lines.extend(status.freshness.as_ref().filter(|_| has_a_table).map(fresh::summary));
    lines.join("\n")
}

/// `Pages by route: 90 basic, 10 js.`, and what that saved.
fn by_route(status: &Status) -> Option<String> {
    let used = status.routes.iter().filter(|it| it.done > 0 && status.has_several_routes());
    let pages =
        used.filter_map(|it| Some(format!("{} {}", show::number(it.done), it.route.as_ref()?)));
    let pages = Some(pages.collect::<Vec<_>>()).filter(|pages| !pages.is_empty())?;
    let scope = if status.total.refreshes > 0 { ", counting every run's refreshes" } else { "" };
    let mut line = format!("Pages by route{scope}: {}.", pages.join(", "));
    if let Some(Saving { credits, cost, .. }) = &status.saved {
        let credits = credits.map(|credits| show::count(credits, "credit", "credits"));
        let amounts: Vec<_> = credits.into_iter().chain(cost.map(|it| it.to_string())).collect();
        line += &format!(" Saved against each host's dearest route: {}.", amounts.join(", or "));
    }
    Some(line)
}

fn describe(FailureGroup { state, reason, status, code, .. }: &FailureGroup) -> String {
    let last_try = status.iter().map(u16::to_string).chain(code.clone()).collect::<Vec<_>>();
    let last_try = if last_try.is_empty() { "not answered".to_owned() } else { last_try.join(" ") };
    match reason.as_ref().filter(|_| *state == State::Exhausted) {
        Some(reason) => format!("{state}: {last_try} ({reason})"),
        None => format!("{state}: {last_try}"),
    }
}

/// The totals, where the files are, and what to type next.
pub(crate) fn closing(
    status: &Status,
    folder: Option<&Path>,
    price: Option<PricePerGb>,
    was_interrupted: bool,
) -> String {
    let mut text = totals(status, price);
    let results = folder.map(|folder| folder.join("results.jsonl")).filter(|file| file.is_file());
    if status.running {
        text += &waits::all(&status.outlook, status.provider.as_deref().unwrap_or_default());
    } else if let Some(results) = results {
        text += &format!("\nEach request is listed, with its file, in {}.", results.display());
    }
    if status.stale > 0 {
        text += &format!(
            "\nFor {} the old page stays, since its refresh failed. In results.jsonl, \
             refresh_failure says why; to try again, give its state or reason to --resend.",
            show::count(status.stale, "request", "requests")
        );
    }
    if status.kept > 0 {
        text += &format!(
            "\nFor {} a bad page, such as a block page, or an old copy of a missing page is \
             kept. In results.jsonl, kept_file names each file.",
            show::count(status.kept, "request", "requests")
        );
    }
    if status.in_flight > 0 && !status.running {
        text += &format!(
            "\nThe last run was cut off, with {} in flight. The next run \
             settles them, and adds them to the bill.",
            show::count(status.in_flight, "try", "tries")
        );
    }
    for (purpose, command) in steps_after(status, was_interrupted) {
        text += &format!("\n{purpose}:\n  {command}");
    }
    text
}

/// What can be done next, and the command that does it.
pub(crate) fn next_steps(status: &Status) -> Vec<(&'static str, String)> {
    steps_after(status, false)
}

/// Only the run itself knows that it was interrupted, and so that no cap stopped it.
fn steps_after(status: &Status, was_interrupted: bool) -> Vec<(&'static str, String)> {
    let total = &status.total;
    let has_a_cap = |command: &String| {
        ["--max-credits", "--max-bytes", "--max-cost"].iter().any(|it| command.contains(it))
    };
    let resume = match !was_interrupted && status.command.as_ref().is_some_and(has_a_cap) {
        true => "To resume, with a higher cap if that is what stopped it",
        false => "To resume",
    };
    let is_bad_page = |it: &&FailureGroup| it.reason.as_deref() == Some(Reason::BadPage.name());
    let bad_pages = status.set_aside.iter().filter(is_bad_page).map(|it| it.count).sum();
    let is_missing =
        |it: &FailureGroup| it.state == State::Rejected && matches!(it.status, Some(404 | 410));
    let retry = match status.missing == 0 && status.set_aside.iter().any(is_missing) {
        true => "To try the rejected again (or give --missing-ok to accept missing pages)",
        false => "To try the rejected again, once the cause is gone",
    };
    let steps = [
        (total.pending, resume, ""),
        (total.exhausted, "To try the exhausted again", " --resend exhausted"),
        (bad_pages, "To buy the bad pages again", " --resend bad_page"),
        (total.rejected.saturating_sub(bad_pages + status.missing), retry, " --resend rejected"),
        (total.uncertain, "To fetch the uncertain, perhaps paying twice", " --resend uncertain"),
        (status.lost, "To fetch the lost pages, paying again", " --resend lost"),
    ];
    let command = status.command.as_deref().filter(|_| !status.running);
    let step = |(count, purpose, flag)| {
        Some((purpose, format!("{}{flag}", command.filter(|_| count > 0)?)))
    };
    steps.into_iter().filter_map(step).collect()
}
