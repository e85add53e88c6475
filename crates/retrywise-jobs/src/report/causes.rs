//! Why URLs were set aside, in plain words.

use http::{HeaderMap, StatusCode};
use maud::{Markup, html};
use retrywise_core::{Failure, Outcome, Policy, Provider, Reason, Request, Rules, Time, Verdict};

use super::{Report, Wording, address, count};
use crate::state::State;
use crate::store::FailureGroup;
use crate::store::report::Example;

pub(super) fn section(report: &Report, words: &dyn Wording) -> Markup {
    let total = &report.status.total;
    let causes = report.status.set_aside.iter().zip(&report.examples);
    let set_aside = total.rejected + total.exhausted + total.uncertain;
    let others = set_aside - causes.clone().map(|(cause, _)| cause.count).sum::<u64>();
    let provider = report.status.provider.as_ref().and_then(|name| name.parse().ok());
    // With an envelope, the store does not say whether a status is the API's or the site's.
    let provider = provider.filter(|provider: &Provider| provider.is_plain());
    let rules = provider.and_then(|provider| Rules::new(provider, &Policy::default()).ok());
    html! {
        section {
            h2 { "Why URLs were set aside" }
            @for (cause, examples) in causes { (article(cause, examples, rules.as_ref(), words)) }
            @if total.invalid > 0 { (invalid_lines(report, words)) }
            p.quiet {
                @if others > 0 { (words.number(others)) " more had rarer causes. " }
                @if set_aside + total.invalid == 0 {
                    "None was."
                } @else {
                    "When a run ends, " code { "results.jsonl" } " lists them all."
                }
            }
        }
    }
}

fn article(
    cause: &FailureGroup,
    examples: &[Example],
    rules: Option<&Rules>,
    words: &dyn Wording,
) -> Markup {
    let verdict = rules.and_then(|rules| verdict(cause, rules));
    let meaning =
        verdict.as_ref().map_or_else(|| without_verdict(cause), |verdict| verdict.meaning);
    html! {
        article {
            h3 { (count(words, cause.count, "URL", "URLs")) ": " (meaning) }
            p.quiet {
                span.key.(cause.state) {} (cause.state)
                @if let Some(status) = cause.status { " · " (status) }
                @if let Some(code) = &cause.code { " · " (words.foreign(code)) }
            }
            p {
                (why_it_ended(cause))
                @if let Some(advice) = verdict.and_then(|verdict| verdict.advice) { " " (advice) }
            }
            ul.examples {
                @for example in examples {
                    li { (address::link(&example.url, words)) " " (origin(example, words)) }
                }
            }
        }
    }
}

fn invalid_lines(report: &Report, words: &dyn Wording) -> Markup {
    html! {
        article {
            h3 { (count(words, report.status.total.invalid, "line", "lines")) ": not a usable request" }
            p.quiet { span.key.invalid {} "invalid" }
            p { "Nothing was sent. Put the input right, and run the same command again." }
            ul.examples {
                @for example in &report.invalid_lines {
                    li {
                        code { (words.foreign(&address::without_secrets(&example.url))) }
                        " " (origin(example, words))
                        @if let Some(problem) = &example.reason { br; (words.foreign(problem)) }
                    }
                }
            }
        }
    }
}

fn origin(example: &Example, words: &dyn Wording) -> Markup {
    html! {
        span.quiet {
            "line\u{a0}" (words.number(example.line))
            @if let Some(id) = &example.id { ", id " (words.foreign(id)) }
        }
    }
}

/// Has the provider's profile judge the last try again, from what the store kept of it.
fn verdict(cause: &FailureGroup, rules: &Rules) -> Option<Verdict> {
    let (headers, body) = (HeaderMap::new(), serde_json::json!({ "code": cause.code }).to_string());
    let outcome = match cause.code.as_deref().and_then(Failure::named) {
        Some(failure) => Outcome::failure(failure, None),
        // Whatever was wrong with a 2xx, its status does not show it.
        None => Outcome::answer(
            cause.status.filter(|&status| status >= 300)?,
            &headers,
            body.as_bytes(),
        ),
    };
    let request = Request::get("https://example.com/").ok()?;
    Some(rules.explain(&request, outcome, Time::at(std::time::Duration::ZERO)).verdict)
}

fn without_verdict(cause: &FailureGroup) -> &'static str {
    let is_missing =
        cause.code.as_deref().is_some_and(|code| Verdict::MISSING_CODES.contains(&code));
    match cause.status.map(StatusCode::from_u16) {
        _ if is_missing => "the page does not exist",
        Some(Ok(status)) if status.is_success() => "the answer was not accepted as a page",
        Some(_) => "the answer was an error",
        None if cause.state == State::Uncertain => "the run was cut off while they were under way",
        None => "never sent",
    }
}

fn why_it_ended(cause: &FailureGroup) -> &'static str {
    let is = |reason: Reason| cause.reason.as_deref() == Some(reason.name());
    match cause.state {
        State::Uncertain => "They may have been charged, so they are sent again only if you ask.",
        State::Rejected => "The policy does not retry this.",
        _ if is(Reason::Parked) => "The host or the provider kept failing until patience ran out.",
        _ if is(Reason::Budget) => "The retry budget ran out. A later run may get them.",
        _ => "The passes or the patience ran out. A later run may get them.",
    }
}
