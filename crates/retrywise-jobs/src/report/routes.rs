//! Pages and the bill by route, and what the choice among them has saved.

use maud::{Markup, html};

use super::bill::{bar, cost_cells, weight};
use super::{Report, Wording, count};
use crate::store::{RouteTally, Saving};

pub(super) fn section(report: &Report, words: &dyn Wording) -> Markup {
    let status = &report.status;
    if !status.has_several_routes() {
        return html! {};
    }
    let dearest = status.routes.iter().map(for_each_page).fold(0.0, f64::max);
    let is_priced = status.total.cost.is_some();
    html! {
        section {
            h2 { "The bill by route" }
            @if let Some(saving) = &status.saved { p { (saved(saving, words)) } }
            div.scrolls {
                table.routes {
                    thead {
                        tr {
                            th { "Route" } th { "Pages" } th.extra { "Tries" } th { "Credits" }
                            @if is_priced { th { "Cost" } th { "A page" } }
                        }
                    }
                    tbody {
                        @for route in &status.routes {
                            tr {
                                th scope="row" {
                                    (words.foreign(route.route.as_deref().unwrap_or("not known")))
                                    (bar(for_each_page(route) / dearest, failed_share(route)))
                                }
                                td { (words.number(route.done)) }
                                td.extra { (words.number(route.tries)) }
                                td { (words.number(route.credits + route.credits_uncertain)) }
                                @if is_priced { (cost_cells(route.cost, route.done)) }
                            }
                        }
                    }
                }
            }
            p.quiet {
                "A bar is what one real page cost by that route. Its red part went on the route's \
                 failures."
            }
        }
    }
}

fn saved(Saving { credits, cost, .. }: &Saving, words: &dyn Wording) -> String {
    let credits = credits.map(|credits| count(words, credits, "credit", "credits"));
    let amounts: Vec<_> = credits.into_iter().chain(cost.map(|cost| cost.to_string())).collect();
    format!("Saved against each host's dearest route: {}.", amounts.join(", or "))
}

fn spent(route: &RouteTally) -> f64 {
    weight(route.credits + route.credits_uncertain, route.cost)
}

fn for_each_page(route: &RouteTally) -> f64 {
    if route.done == 0 { 0.0 } else { spent(route) / route.done as f64 }
}

fn failed_share(route: &RouteTally) -> f64 {
    1.0 - weight(route.on_pages.0, route.on_pages.1) / spent(route)
}
