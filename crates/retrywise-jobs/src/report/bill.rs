//! What was obtained and paid, in all and by host.

use maud::{Markup, html};
use retrywise_core::Money;

use super::{Report, Wording, count};
use crate::store::Tally;
use crate::store::report::BillUnit;

pub(super) fn totals(report: &Report, words: &dyn Wording) -> Markup {
    let (total, unit) = (&report.status.total, report.unit);
    let (requests, on_failures) = (total.requests - total.invalid, unit.on_failures(total));
    let amount = |amount| match unit {
        BillUnit::Credits => count(words, amount, "credit", "credits"),
        BillUnit::Bytes => words.bytes(amount),
    };
    let costing = |cost: Option<Money>| cost.map(|cost| format!("costing {cost}"));
    let paid = if unit == BillUnit::Bytes { total.bytes } else { total.credits };
    let perhaps = (total.credits_uncertain > 0)
        .then(|| format!("and perhaps {} more", words.number(total.credits_uncertain)));
    let each = total.cost_per_page().map(|cost| format!("{cost} for each page"));
    let about_paid = match [perhaps, costing(total.cost), each] {
        [None, None, None] => (unit == BillUnit::Bytes).then(|| "on the wire".to_owned()),
        notes => Some(notes.into_iter().flatten().collect::<Vec<_>>().join(", ")),
    };
    let mut about_failures = Vec::from_iter(share(on_failures, unit.spent(total), "the bill"));
    about_failures.extend(costing(report.status.cost_on_failures()));
    if total.credits_uncertain > 0 {
        about_failures.push("counting the uncertain".to_owned());
    }
    let about_pages = share(total.done, requests, &words.number(requests));
    let about_tries = (total.done > 0)
        .then(|| format!("{:.2} for each page", total.tries as f64 / total.pages() as f64));
    html! {
        dl.totals {
            (card("Obtained", &count(words, total.done, "page", "pages"), about_pages))
            (card("Paid", &amount(paid), about_paid))
            (card("Spent on failures", &amount(on_failures), Some(about_failures.join(", "))))
            (card("Sent", &count(words, total.tries, "try", "tries"), about_tries))
        }
    }
}

fn card(name: &str, figure: &str, note: Option<String>) -> Markup {
    html! { div { dt { (name) } dd.figure { (figure) } dd.quiet { (note.unwrap_or_default()) } } }
}

/// `12.5% of …`, which is never rounded to all or to none.
fn share(part: u64, whole: u64, of: &str) -> Option<String> {
    let percent = match part {
        _ if whole == 0 => return None,
        0 => "0".to_owned(),
        _ if part == whole => "100".to_owned(),
        _ => match part as f64 / whole as f64 * 100.0 {
            ..0.1 => "under 0.1".to_owned(),
            percent => format!("{:.1}", percent.min(99.9)),
        },
    };
    Some(format!("{percent}% of {of}"))
}

pub(super) fn by_host(report: &Report, words: &dyn Wording) -> Markup {
    let Some(dearest) = report.hosts.first() else { return html! {} };
    let has_routes = report.hosts.iter().any(|host| host.route.is_some());
    let (total, unit) = (&report.status.total, report.unit);
    let all = Tally { requests: total.requests - total.invalid, ..*total };
    let rest = other_hosts(&all, report);
    let name_of_rest = match report.host_count - report.hosts.len() as u64 {
        0 => "Unused connections".to_owned(),
        others => format!("Other hosts ({others})"),
    };
    let length = |bill: &Tally| weight(unit.spent(bill), bill.cost);
    let amount = |amount| match unit {
        BillUnit::Credits => words.number(amount),
        BillUnit::Bytes => words.bytes(amount),
    };
    let row = |name: &str, route: Option<&str>, bill: &Tally, has_bar: bool| {
        let (spent, on_failures) = (unit.spent(bill), unit.on_failures(bill));
        html! {
            tr {
                th scope="row" {
                    (words.foreign(name))
                    @if has_bar { (bar(length(bill) / length(&dearest.tally), on_failures as f64 / spent as f64)) }
                }
                @if has_routes { td.extra { (words.foreign(route.unwrap_or_default())) } }
                td { (words.number(bill.done)) }
                td { (words.number(bill.requests - bill.done)) }
                td.extra { (words.number(bill.tries)) }
                td { (amount(spent)) }
                td { (amount(on_failures)) }
                @if all.cost.is_some() { (cost_cells(bill.cost, bill.pages())) }
            }
        }
    };
    html! {
        section {
            h2 { "The bill by host" }
            div.scrolls {
                table {
                    thead {
                        tr {
                            th { "Host" }
                            @if has_routes { th.extra { "Route" } }
                            th { "Pages" } th { "Missing" } th.extra { "Tries" }
                            th { @if unit == BillUnit::Bytes { "Bytes" } @else { "Credits" } }
                            th { "On failures" }
                            @if all.cost.is_some() { th { "Cost" } th { "A page" } }
                        }
                    }
                    tbody {
                        @for host in &report.hosts { (row(&host.host, host.route.as_deref(), &host.tally, true)) }
                        @if rest.requests + unit.spent(&rest) > 0 { (row(&name_of_rest, None, &rest, false)) }
                    }
                    tfoot { (row("Total", None, &all, false)) }
                }
            }
            p.quiet {
                "The dearest come first. A bar's red part brought no page."
                @if total.credits_uncertain > 0 {
                    " Credits include those that may have been charged."
                }
                @if rest.requests > 0 { " " code { "retrywise status --json" } " lists every host." }
            }
        }
    }
}

/// The cost, and what that comes to for each page.
pub(super) fn cost_cells(cost: Option<Money>, pages: u64) -> Markup {
    html! {
        td { @if let Some(cost) = cost { (cost) } }
        td { @if let Some(cost) = cost.filter(|_| pages > 0) { (cost.scaled(1, pages)) } }
    }
}

/// A bar of this share of the full length, with this share of it in red. A share of nothing is 0.
pub(super) fn bar(length: f64, failed: f64) -> Markup {
    let width = |share: f64| format!("{:.1}%", if share.is_finite() { share * 100.0 } else { 0.0 });
    html! {
        svg.bar aria-hidden="true" {
            rect.done width=(width(length)) height="100%" {}
            rect.rejected width=(width(length * failed)) height="100%" {}
        }
    }
}

/// A bar's length: money if there is a price, since different accounts' credits do not compare.
pub(super) fn weight(spent: u64, cost: Option<Money>) -> f64 {
    cost.map_or(spent as f64, Money::roughly)
}

/// The total minus the hosts that are shown. This includes any bytes that belong to no try.
fn other_hosts(all: &Tally, report: &Report) -> Tally {
    let shown = || report.hosts.iter().map(|host| &host.tally);
    let left = |of: fn(&Tally) -> u64| of(all).saturating_sub(shown().map(of).sum());
    Tally {
        requests: left(|tally| tally.requests),
        done: left(|tally| tally.done),
        tries: left(|tally| tally.tries),
        credits: left(|tally| tally.credits + tally.credits_uncertain),
        credits_on_failures: left(|tally| tally.credits_on_failures),
        bytes: left(|tally| tally.bytes),
        bytes_on_failures: left(|tally| tally.bytes_on_failures),
        refreshes: left(|tally| tally.refreshes),
        cost: all.cost.map(|all| all.saturating_sub(shown().filter_map(|tally| tally.cost).sum())),
        ..Tally::default()
    }
}
