//! How fresh a job's table is, and what that costs.

use retrywise_core::{Money, Rules};
use retrywise_jobs::{Finished, Freshness, Point, Unit};

use crate::show;

/// How the last run left the table, and what its target would have taken.
pub(super) fn summary(freshness: &Freshness) -> String {
    let mut text =
        format!("The last run left the table about {} fresh.", percent_at_most(freshness.share));
    if freshness.fetches_to_target > 0 {
        text +=
            &format!(" {} would have taken {}.", percent(freshness.target), to_target(freshness));
    } else if freshness.share + 0.005 < freshness.target {
        text += " Rows whose refresh failed hold it down. They go again in 1 to 7 days, or with --resend.";
    }
    if freshness.left_out > 0 {
        let pages = show::count(freshness.left_out, "page", "pages");
        text += &format!(
            "\nThat is without {pages} that the input no longer names; export marks those stale."
        );
    }
    text
}

/// What a run would buy for the target, and what each target costs in the long run.
pub(super) fn forecast(freshness: &Freshness) -> String {
    if freshness.pages == 0 {
        return "What it costs to keep the table fresh is learned from its first nights.\n".into();
    }
    let mut text = format!(
        "The table is about {} fresh, if no sitemap has changed.",
        percent_at_most(freshness.share)
    );
    if freshness.fetches_to_target > 0 {
        text += &format!(" {} would take {}.", percent(freshness.target), to_target(freshness));
    }
    let row = |point: &Point| {
        let fetches = show::number(point.fetches.round() as u64);
        vec![percent(point.target), fetches, price(point.price, freshness.unit)]
    };
    let heading = ["fresh", "fetches a night", "cost a night"];
    text += &format!("\n\n{}", show::table(&heading, freshness.curve.iter().map(row)));
    if freshness.is_rough() {
        text += "These are rough until the job has watched its pages for a week.\n";
    }
    text
}

/// What would make every later night go wrong in silence.
pub(super) fn warnings(finished: &Finished, rules: &Rules) -> Vec<String> {
    let Finished { status, refreshed, stopped, .. } = finished;
    let mut warnings = Vec::new();
    let Some(freshness) = &status.freshness else { return warnings };
    if rules.field_names().is_empty() && refreshed.changed > 2 * refreshed.unchanged + 10 {
        warnings.push(
            "with no fields, any other byte is a change, and most pages had one. Name what \
             matters with --field or --schema, and only that is kept fresh"
                .to_owned(),
        );
    }
    // Only a cap ends such a run early and gives no reason.
    if stopped.is_some() || rules.is_offline() {
        return warnings;
    }
    if freshness.overdue > 0 {
        let rows = show::count(freshness.overdue, "row", "rows");
        warnings
            .push(format!("the cap has left {rows} older than --max-age; raise one of the two"));
    }
    if freshness.fetches_to_target > 0 && !rules.has_a_cap_with_a_period() {
        warnings.push(
            "the cap covers all of the job's runs and is spent, so the table will go stale. Raise \
             it, or give each night its own with --set spend.period=1d"
                .to_owned(),
        );
    }
    warnings
}

fn to_target(freshness: &Freshness) -> String {
    format!(
        "about {}, for {}",
        show::count(freshness.fetches_to_target, "more fetch", "more fetches"),
        price(freshness.price_to_target, freshness.unit)
    )
}

pub(crate) fn price(amount: f64, unit: Unit) -> String {
    match unit {
        Unit::Credits => show::count(amount.round() as u64, "credit", "credits"),
        Unit::Bytes => show::bytes(amount.round() as u64),
        Unit::Money => format!("{amount:.6}").parse::<Money>().unwrap_or_default().to_string(),
    }
}

pub(crate) fn percent(share: f64) -> String {
    format!("{}%", (share * 1e6).round() / 1e4)
}

/// Rounded down, so that only a table with no doubtful row is said to be 100% fresh.
pub(crate) fn percent_at_most(share: f64) -> String {
    format!("{:.1}%", (share * 1000.0).floor() / 10.0)
}
