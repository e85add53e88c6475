//! What each run has cost and found, and what other targets of freshness would cost.

use maud::{Markup, html};
use retrywise_core::refresh::Point;

use super::bill::bar;
use super::timeline::in_utc;
use super::{Report, Wording};
use crate::store::report::BillUnit;
use crate::store::{Freshness, Night};

/// How many recent nights are shown. Older nights are folded away.
const OPEN_NIGHTS: usize = 14;

pub(super) fn section(report: &Report, words: &dyn Wording) -> Markup {
    let nights = &report.nights;
    if nights.len() < 2 {
        return html! {};
    }
    let spent = |night: &Night| match report.unit {
        BillUnit::Credits => (night.credits, words.number(night.credits)),
        BillUnit::Bytes => (night.bytes, words.bytes(night.bytes)),
    };
    let has_shares = nights.iter().any(|night| night.fresh.is_some());
    // Each table has its own scale, as the first night's sweep would dwarf the recent ones.
    let table = |nights: &[Night]| {
        let dearest = nights.iter().map(|night| spent(night).0).max().unwrap_or(0);
        html! {
            div.scrolls {
                table.nights {
                    thead {
                        tr {
                            th { "Began (UTC)" }
                            th { @if report.unit == BillUnit::Bytes { "Bytes" } @else { "Credits" } }
                            th { "Fetched" } th { "Changes" } @if has_shares { th { "Fresh" } }
                        }
                    }
                    tbody {
                        @for night in nights {
                            @let (amount, in_words) = spent(night);
                            tr {
                                th scope="row" { (in_utc(night.at, "%-d %b %Y, %R")) (bar(amount as f64 / dearest as f64, 0.0)) }
                                td { (in_words) }
                                td { (words.number(night.fetched)) }
                                td { (words.number(night.changes)) }
                                @if has_shares { td { @if let Some(share) = night.fresh { (words.share(share)) } } }
                            }
                        }
                    }
                }
            }
        }
    };
    let (recent, older) = nights.split_at(nights.len().min(OPEN_NIGHTS));
    html! {
        section {
            h2 { "The nights" }
            (table(recent))
            @if !older.is_empty() { details { summary { "Earlier nights" } (table(older)) } }
            p.quiet {
                "A night is a run that bought something, and its bar is its bill. Changes are the \
                 rows that changed, went missing or came back."
            }
        }
    }
}

pub(super) fn curve(report: &Report, words: &dyn Wording) -> Markup {
    let Some(freshness) = report.status.freshness.as_ref().filter(|freshness| freshness.pages > 0)
    else {
        return html! {};
    };
    html! {
        section {
            h2 { "What freshness costs" }
            (figure(freshness, words))
            table.curve {
                thead { tr { th { "Fresh" } th { "Fetches a night" } th { "Cost a night" } } }
                tbody {
                    @for point in &freshness.curve {
                        tr.own[point.target == freshness.target] {
                            th scope="row" {
                                (words.target(point.target))
                                @if point.target == freshness.target { ", this job's target" }
                            }
                            td { (words.number(point.fetches.round() as u64)) }
                            td { (words.price(point.price, freshness.unit)) }
                        }
                    }
                }
            }
            p.quiet {
                "Estimates for the long run, without the sitemaps."
                @if freshness.is_rough() { " They are rough until the job has watched its pages for a week." }
            }
        }
    }
}

fn figure(Freshness { curve, target, unit, .. }: &Freshness, words: &dyn Wording) -> Markup {
    let (Some(lowest), Some(all)) = (curve.first(), curve.last()) else { return html! {} };
    let place = |point: &Point| {
        let x = (point.target - lowest.target) / (all.target - lowest.target);
        format!(
            "{:.1} {:.1}",
            100.0 * x,
            100.0 - 100.0 * point.price / all.price.max(f64::MIN_POSITIVE)
        )
    };
    html! {
        figure.plot {
            div.scale { span { (words.price(all.price, *unit)) } span { "0" } }
            svg.line viewBox="0 0 100 100" preserveAspectRatio="none" role="img"
                aria-label="The cost of a night, against the share of the rows that are right" {
                polyline.done points=(curve.iter().map(place).collect::<Vec<_>>().join(" ")) {}
                @for point in curve {
                    path.done.own[point.target == *target] d={ "M" (place(point)) "h0" } {}
                }
            }
            div.times { span { (words.target(lowest.target)) } span { (words.target(all.target)) } }
        }
    }
}
