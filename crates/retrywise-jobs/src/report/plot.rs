//! Outcomes over time. The labels are HTML, so that they keep their size as the plot stretches.

use maud::{Markup, html};

use super::timeline::{Column, STATES, Timeline};
use super::{Report, Wording};

pub(super) fn section(report: &Report, words: &dyn Wording) -> Markup {
    let total = &report.status.total;
    let states = [
        ("done", total.done),
        ("rejected", total.rejected),
        ("exhausted", total.exhausted),
        ("uncertain", total.uncertain),
        ("invalid", total.invalid),
        ("pending", total.pending),
    ];
    html! {
        section {
            h2 { "Outcomes over time" }
            ul.legend {
                @for (state, count) in states {
                    li.quiet[count == 0] {
                        span.key.(state) {}
                        b id=(state) { (words.number(count)) } " " (state)
                    }
                }
            }
            @match report.timeline.columns.last() {
                Some(last) => (figure(&report.timeline, last.so_far.iter().sum(), words)),
                None => p.quiet { "No request has ended yet." },
            }
        }
    }
}

fn figure(timeline: &Timeline, ended: u64, words: &dyn Wording) -> Markup {
    const HEIGHT: u64 = 1000;
    let columns = &timeline.columns;
    let breaks = || (0..columns.len()).filter(|&x| columns[x].after_break);
    // The lower layers are drawn over the higher ones, so no seam shows between them.
    let outline = |layer: usize| {
        let top = |column: &Column| column.so_far[..=layer].iter().sum::<u64>() * HEIGHT / ended;
        let steps = columns.iter().map(|column| format!("V{}h1", HEIGHT - top(column)));
        format!("M0 {HEIGHT}{}V{HEIGHT}z", steps.collect::<String>())
    };
    html! {
        figure {
            div.plot {
                div.scale { span { (words.number(ended)) } span { "0" } }
                svg viewBox={ "0 0 " (columns.len()) " " (HEIGHT) } preserveAspectRatio="none"
                    role="img" aria-label="Requests that had ended, by outcome, over time" {
                    @for (layer, state) in STATES.iter().enumerate().rev() {
                        path.(state) d=(outline(layer)) {}
                    }
                    @for x in breaks() { path.break d={ "M" (x) " 0V" (HEIGHT) } {} }
                    @for (x, column) in columns.iter().enumerate() {
                        rect x=(x) width="1" height=(HEIGHT) {
                            title { (tooltip(timeline, column, words)) }
                        }
                    }
                }
                div.times {
                    span { (timeline.moment(timeline.first)) }
                    span { (timeline.moment(timeline.last)) }
                }
            }
            figcaption.quiet {
                "Requests that had ended, each at its latest outcome, in steps of "
                (timeline.step_in_words()) ". Times are UTC."
                @if breaks().next().is_some() {
                    " A dashed line stands for a long time in which none ended."
                }
            }
        }
    }
}

fn tooltip(timeline: &Timeline, column: &Column, words: &dyn Wording) -> String {
    let counts = STATES.iter().zip(column.so_far).filter(|&(_, count)| count > 0);
    let lines = counts.map(|(state, count)| format!("\n{} {state}", words.number(count)));
    timeline.moment(column.start) + &lines.collect::<String>()
}
