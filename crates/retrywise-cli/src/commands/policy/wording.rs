//! An explanation, for people and for programs.

use std::time::Duration;

use retrywise::{Charge, Failure, Fix, Reason, json};
use retrywise_core::{Cause, Ending, Explanation, Fate, News};
use serde_json::Value;

use crate::show;

pub(super) fn text(explanation: &Explanation) -> String {
    let verdict = &explanation.verdict;
    let rows = [
        ("outcome", Some(verdict.to_string())),
        ("verdict", Some(verdict.fix.name().to_owned())),
        ("charged", Some(verdict.charge.name().to_owned())),
        ("fault", Some(verdict.fault.name().to_owned())),
        ("action", Some(action(explanation))),
        ("why", Some(why(explanation))),
        ("other calls", Some(others(explanation))),
        ("bulk run", Some(bulk(explanation).1.to_owned())),
        ("advice", verdict.advice.map(str::to_owned)),
    ];
    rows.into_iter().filter_map(|(name, value)| Some(format!("{name:<12} {}\n", value?))).collect()
}

pub(super) fn json(explanation: &Explanation) -> Value {
    let Explanation { verdict, decisions: [low, high], .. } = explanation;
    let seconds = |wait: Duration| wait.as_secs_f64();
    let lasts = explanation.hold_lasts.map(|range| range.map(seconds));
    json!({
        "status": verdict.status,
        "code": verdict.code,
        "failure": verdict.failure.map(Failure::name),
        "verdict": verdict.fix.name(),
        "charged": verdict.charge.name(),
        "fault": verdict.fault.name(),
        "credits": verdict.cost.credits,
        "credits_uncertain": verdict.cost.credits_uncertain,
        "action": if low.is_ok() { "retry" } else { "stop" },
        "wait": low.ok().map(|low| [Some(seconds(low)), high.ok().map(seconds)]),
        "reason": low.and(*high).err().map(Reason::name),
        "why": why(explanation),
        "hold": explanation.hold.map(|cause| json!({ "cause": cause.name(), "wait": lasts })),
        "bulk": bulk(explanation).0,
        "bulk_stops": explanation.halt.is_some(),
        "advice": verdict.advice,
    })
}

fn action(explanation: &Explanation) -> String {
    match explanation.decisions {
        [Ok(low), Ok(high)] => format!("retry after {}", range([low, high])),
        [Ok(low), Err(reason)] => format!(
            "retry after {} or more; stop with {reason} if the wait drawn is too long",
            show::duration(low)
        ),
        [Err(reason), _] => format!("stop with {reason}"),
    }
}

fn why(explanation: &Explanation) -> String {
    let Explanation { verdict, decisions, .. } = explanation;
    let cause = match decisions[0] {
        Ok(_) => "another try may fix it, and the policy holds it safe to send again",
        Err(Reason::Permanent) if verdict.fix == Fix::Transient => match verdict.charge {
            Charge::Yes => "it was charged, and another try would pay again",
            _ => "it may have been acted on; a retry needs retry_methods or an Idempotency-Key",
        },
        Err(reason) => reason.meaning(),
    };
    match verdict.retry_after {
        Some(asked) => format!("{cause}; the answer asked for {}", show::duration(asked)),
        None => cause.to_owned(),
    }
}

fn others(explanation: &Explanation) -> String {
    let held = match explanation.hold {
        None => return "no pause".to_owned(),
        Some(Cause::HostPaused) => "this host is paused",
        Some(Cause::AccountPaused) => "every host is paused",
        Some(Cause::HostParked) => "this host is parked",
        Some(Cause::ProviderParked) => "the provider is parked",
        Some(Cause::HostPaced) => "this host's rate holds them",
        Some(Cause::AccountPaced) => "the account's rate holds them",
        Some(_) => "wait for a slot",
    };
    let lasts = explanation.hold_lasts.map(|lasts| format!(" for {}", range(lasts)));
    format!("{held}{}", lasts.unwrap_or_default())
}

/// The stable name, and the words.
fn bulk(explanation: &Explanation) -> (&'static str, &'static str) {
    let ending = match explanation.fate {
        Fate::Ended(ending) => ending,
        _ if explanation.verdict.is_for_a_full_plan() => {
            return ("requeued", "the URL goes back in line, and uses no pass");
        }
        _ => return ("next_pass", "if the call gets no page, the URL waits for the next pass"),
    };
    match (ending, explanation.news) {
        (Ending::Done, _) => ("done", "the URL is done"),
        (Ending::Rejected, Some(News::DomainRefused)) => {
            ("host_rejected", "the URL is rejected, with the host's others at this price tier")
        }
        (Ending::Rejected, _) => ("rejected", "the URL is rejected"),
        (Ending::Uncertain, _) => {
            ("uncertain", "the URL is uncertain, and is sent again only on --resend uncertain")
        }
        (Ending::Exhausted, _) => ("exhausted", "if the call gets no page, the URL is exhausted"),
        (Ending::Pending, Some(News::HostAccount)) => {
            ("host_pending", "the host's URLs stay pending, and the rest go on")
        }
        (Ending::Pending, _) if explanation.halt.is_some() => {
            ("pending", "the run stops, and the URL stays pending")
        }
        (Ending::Pending, _) => ("pending", "it stays pending, and the rest go on"),
    }
}

fn range(range: [Duration; 2]) -> String {
    let [low, high] = range.map(show::duration);
    if low == high { low } else { format!("{low} to {high}") }
}
