//! What was obtained and paid, in all and by host.

use maud::{Markup, html};
use retrywise_core::Money;

use super::{Report, Wording, count};
use crate::store::report::{HostBill, Unit};

pub(super) fn totals(report: &Report, words: &dyn Wording) -> Markup {
    let (total, all) = (&report.status.total, all_hosts(report));
    let amount = |amount| match report.unit {
        Unit::Credits => count(words, amount, "credit", "credits"),
        Unit::Bytes => words.bytes(amount),
    };
    let costing = |cost: Option<Money>| cost.map(|cost| format!("costing {cost}"));
    let paid = if report.unit == Unit::Bytes { total.bytes } else { total.credits };
    let perhaps = (total.credits_uncertain > 0)
        .then(|| format!("and perhaps {} more", words.number(total.credits_uncertain)));
    let each = total.cost_per_page().map(|cost| format!("{cost} for each page"));
    let about_paid = match [perhaps, costing(total.cost), each] {
        [None, None, None] => (report.unit == Unit::Bytes).then(|| "on the wire".to_owned()),
        notes => Some(notes.into_iter().flatten().collect::<Vec<_>>().join(", ")),
    };
    let mut about_failures = Vec::from_iter(share(all.on_failures, all.spent, "the bill"));
    about_failures.extend(costing(report.status.cost_on_failures()));
    if total.credits_uncertain > 0 {
        about_failures.push("counting the uncertain".to_owned());
    }
    let about_pages = share(all.done, all.requests, &words.number(all.requests));
    let about_tries = (all.done > 0)
        .then(|| format!("{:.2} for each page", all.tries as f64 / total.pages() as f64));
    html! {
        dl.totals {
            (card("Obtained", &count(words, all.done, "page", "pages"), about_pages))
            (card("Paid", &amount(paid), about_paid))
            (card("Spent on failures", &amount(all.on_failures), Some(about_failures.join(", "))))
            (card("Sent", &count(words, all.tries, "try", "tries"), about_tries))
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
    let has_routes = report.hosts.iter().any(|it| it.route.is_some());
    let (all, rest) = (all_hosts(report), other_hosts(report));
    let amount = |amount| match report.unit {
        Unit::Credits => words.number(amount),
        Unit::Bytes => words.bytes(amount),
    };
    let row = |bill: &HostBill, has_bar: bool| {
        html! {
            tr {
                th scope="row" {
                    (words.foreign(&bill.host))
                    @if has_bar { (bar(bill.weight() / dearest.weight(), bill.on_failures as f64 / bill.spent as f64)) }
                }
                @if has_routes { td.extra { (words.foreign(bill.route.as_deref().unwrap_or_default())) } }
                td { (words.number(bill.done)) }
                td { (words.number(bill.requests - bill.done)) }
                td.extra { (words.number(bill.tries)) }
                td { (amount(bill.spent)) }
                td { (amount(bill.on_failures)) }
                @if all.cost.is_some() { (cost_cells(bill.cost, bill.done + bill.refreshes)) }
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
                            th { @if report.unit == Unit::Bytes { "Bytes" } @else { "Credits" } }
                            th { "On failures" }
                            @if all.cost.is_some() { th { "Cost" } th { "A page" } }
                        }
                    }
                    tbody {
                        @for host in &report.hosts { (row(host, true)) }
                        @if rest.requests + rest.spent > 0 { (row(&rest, false)) }
                    }
                    tfoot { (row(&all, false)) }
                }
            }
            p.quiet {
                "The dearest come first. A bar's red part brought no page."
                @if report.status.total.credits_uncertain > 0 {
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

impl HostBill {
    /// Credits of different accounts compare only as money.
    fn weight(&self) -> f64 {
        self.cost.map_or(self.spent as f64, Money::roughly)
    }
}

fn all_hosts(report: &Report) -> HostBill {
    let total = &report.status.total;
    let (spent, on_failures) = match report.unit {
        Unit::Credits => (total.credits + total.credits_uncertain, total.credits_on_failures),
        Unit::Bytes => (total.bytes, total.bytes_on_failures),
    };
    let (requests, done, tries) = (total.requests - total.invalid, total.done, total.tries);
    let (host, refreshes, cost) = ("Total".to_owned(), total.refreshes, total.cost);
    HostBill { host, requests, done, tries, spent, on_failures, refreshes, cost, route: None }
}

/// What the hosts shown leave of the total. That includes any bytes that belong to no try.
fn other_hosts(report: &Report) -> HostBill {
    let all = all_hosts(report);
    let left =
        |of: fn(&HostBill) -> u64| of(&all).saturating_sub(report.hosts.iter().map(of).sum());
    HostBill {
        host: match report.host_count - report.hosts.len() as u64 {
            0 => "Unused connections".to_owned(),
            others => format!("Other hosts ({others})"),
        },
        requests: left(|it| it.requests),
        done: left(|it| it.done),
        tries: left(|it| it.tries),
        spent: left(|it| it.spent),
        on_failures: left(|it| it.on_failures),
        refreshes: left(|it| it.refreshes),
        cost: all
            .cost
            .map(|all| all.saturating_sub(report.hosts.iter().filter_map(|it| it.cost).sum())),
        route: None,
    }
}
