//! What is said before a run, or in place of one.

use retrywise_core::Rules;
use retrywise_jobs::{Estimate, Loaded, Rechecked};

use super::warnings;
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
    if rules.links_digest().is_some() {
        console::warn(
            "a dry run follows only the links of the pages on disk, so there may be more",
        );
    }
    let Estimate { pending, cached, least, most, .. } = loaded.estimate;
    if json {
        console::print_json(&serde_json::json!({
            "requests": loaded.requests,
            "found": loaded.found,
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
    warnings::at_the_start(loaded).into_iter().for_each(console::warn);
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
    let notes = loaded.notes.iter().filter(|(_, note)| !note.is_warning() && !quiet);
    notes.for_each(|note| console::say(format_args!("note: {}", warnings::note(note))));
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
    warnings::about_the_settings(loaded).into_iter().for_each(console::warn);
    warnings::about_the_input(loaded).into_iter().for_each(console::warn);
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
    let found = match loaded.found {
        0 => String::new(),
        count => format!(" Its links lead to {} more.", show::number(count)),
    };
    format!("The input{from} has {}.{found}", parts.join(", "))
}
