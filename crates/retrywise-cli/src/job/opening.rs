//! What is said before a run, or in place of one.

use retrywise_core::Rules;
use retrywise_jobs::{Estimate, Loaded, Rechecked};

use crate::exit::{Exit, Result};
use crate::{console, show};

pub(crate) fn dry_run(loaded: &Loaded, rules: &Rules, json: bool) -> Result<Exit> {
    about_the_input(loaded, false);
    if loaded.unread_sitemaps > 0 {
        console::warn(format_args!(
            "a dry run fetches no sitemap, so the pages of {} are not counted",
            show::count(loaded.unread_sitemaps, "sitemap", "sitemaps")
        ));
    }
    let Estimate { pending, cached, least, most, .. } = loaded.estimate;
    if json {
        console::print_json(&serde_json::json!({
            "requests": loaded.requests,
            "duplicates": loaded.duplicates,
            "invalid": loaded.invalid,
            "unread_sitemaps": loaded.unread_sitemaps,
            "pending": pending,
            "cached": cached,
            "least_credits": least.credits,
            "most_credits": most.credits,
            "least_cost": least.cost,
            "most_cost": most.cost,
            "freshness": loaded.freshness,
        }))?;
        return Ok(Exit::Success);
    }
    let mut cost = match (least.credits, most.credits) {
        _ if rules.accounts().all(|rules| !rules.provider().is_api()) => String::new(),
        (least, most) if least == most => {
            format!(" for {}", show::count(most, "credit", "credits"))
        }
        (least, most) => format!(" for {} to {} credits", show::number(least), show::number(most)),
    };
    match (least.cost.unwrap_or_default(), most.cost) {
        (least, Some(most)) if least == most => cost += &format!(", costing {most}"),
        (least, Some(most)) => cost += &format!(", costing {least} to {most}"),
        (_, None) => {}
    }
    if cached > 0 {
        cost += &format!("; the cache has {} of them", show::number(cached));
    }
    let pending = show::number(pending);
    let then = and_then(loaded);
    let what = match loaded.estimate.pending {
        0 if !then.is_empty() => "only what it takes to keep the table fresh".to_owned(),
        _ => format!("{pending}{cost}{then}"),
    };
    console::print(format!("{}\nA run would fetch {what}.\n", contents(loaded)))?;
    if let Some(freshness) = &loaded.freshness {
        console::print(super::fresh::forecast(freshness))?;
    }
    let (spent, money_spent) = loaded.spent_in_all();
    let credits = rules.max_credits().map(|it| it.saturating_sub(spent.credits_at_most()));
    let credits = credits.filter(|&left| left < most.credits);
    let money = rules.max_cost().map(|cap| cap.saturating_sub(money_spent));
    let money = money.filter(|&left| Some(left) < most.cost).map(|left| left.to_string());
    if let Some(left) = credits.map(|left| show::count(left, "credit", "credits")).or(money) {
        console::warn(format_args!("the cap leaves {left}, and could stop it early"));
    }
    Ok(Exit::Success)
}

pub(crate) fn announce(loaded: &Loaded, quiet: bool) {
    if loaded.is_remote {
        console::warn(
            "the job's folder is on a network file system, and job.sqlite needs a local disk: a \
             crash, or a look at it from another machine, could damage it. Choose a local --out",
        );
    }
    if loaded.interrupted > 0 {
        let lost = show::count(loaded.interrupted, "request", "requests");
        console::warn(format_args!("the last run was cut off, which left {lost} uncertain"));
    }
    if loaded.unread_sitemaps == 0 {
        input(loaded, quiet);
    } else if !quiet {
        let sitemaps = show::count(loaded.unread_sitemaps, "sitemap", "sitemaps");
        console::say(format_args!("Fetching {sitemaps}."));
    }
}

/// What the input holds, once its sitemaps have been read.
pub(super) fn input(loaded: &Loaded, quiet: bool) {
    about_the_input(loaded, quiet);
    if !quiet {
        let pending = show::number(loaded.estimate.pending);
        console::say(format_args!("{} {pending} to fetch{}.", contents(loaded), and_then(loaded)));
    }
}

fn and_then(loaded: &Loaded) -> &'static str {
    let has_old_rows = loaded.is_kept_fresh && loaded.added < loaded.requests;
    if has_old_rows { ", and then what it takes to keep the table fresh" } else { "" }
}

fn about_the_input(loaded: &Loaded, quiet: bool) {
    for (input, note) in &loaded.notes {
        let text =
            input.as_ref().map_or_else(|| note.to_string(), |name| format!("{name}: {note}"));
        let text = show::foreign(&text);
        if note.is_warning() {
            console::warn(text);
        } else if !quiet {
            console::say(format_args!("note: {text}"));
        }
    }
    if loaded.too_old > 0 && !quiet {
        let pages = show::count(loaded.too_old, "page", "pages");
        console::say(format_args!("note: {pages} due to be fetched again."));
    }
    let Rechecked { passed, failed } = loaded.rechecked;
    if passed + failed > 0 && !quiet {
        console::say(format_args!(
            "note: the page checks have changed. Of the pages on disk, {} now pass and {} no \
             longer do.",
            show::number(passed),
            show::number(failed)
        ));
    }
    if !loaded.dropped_fields.is_empty() {
        console::warn(format_args!(
            "this run lacks the job's fields {}, which leave its table. Give them again to have \
             them read from the pages on disk, free",
            loaded.dropped_fields.join(", ")
        ));
    }
    if let Some(address) = &loaded.other_address {
        console::warn(format_args!(
            "this job's first pages came from {}, and this run's address is another. If either \
             is a sandbox, its pages are made up: give the real job its own --out",
            if address.is_empty() { "the provider's own address" } else { address },
        ));
    }
    for example in &loaded.invalid_examples {
        console::warn(show::foreign(example));
    }
    let unshown = loaded.invalid - loaded.invalid_examples.len() as u64;
    if unshown > 0 {
        console::warn(format_args!("and {} more invalid", show::count(unshown, "line", "lines")));
    }
}

fn contents(loaded: &Loaded) -> String {
    let mut parts = vec![
        show::count(loaded.requests, "request", "requests"),
        show::count(loaded.duplicates, "duplicate", "duplicates"),
        show::count(loaded.invalid, "invalid line", "invalid lines"),
    ];
    if loaded.other_shards > 0 {
        parts.push(format!("{} for other shards", show::number(loaded.other_shards)));
    }
    let from = match loaded.sitemaps {
        0 => String::new(),
        count => format!(", with its {},", show::count(count, "sitemap", "sitemaps")),
    };
    format!("The input{from} has {}.", parts.join(", "))
}
