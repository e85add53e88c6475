//! A comparison's rows, for people and for programs.

use std::time::Duration;

use retrywise_lab::simulator::Run;
use serde_json::{Value, json};

use crate::show;

pub(super) fn table(runs: &[Run]) -> String {
    let heading = [
        "policy",
        "calls",
        "pages",
        "tries",
        "per call",
        "credits",
        "paid twice",
        "peak load",
        "peak retries",
        "time",
    ];
    let cells = |run: &Run| {
        let peak = run.load.peak(Duration::ZERO);
        vec![
            run.policy.to_owned(),
            show::number(run.calls),
            show::number(run.bill.pages),
            show::number(run.bill.tries),
            format!("{:.2}", run.tries_per_call()),
            show::number(run.bill.credits),
            show::number(run.bill.double_charged),
            show::number(peak.tries.into()),
            show::number(peak.retries.into()),
            show::duration(run.time),
        ]
    };
    show::table(&heading, runs.iter().map(cells))
}

pub(super) fn json(run: &Run) -> Value {
    let peak = run.load.peak(Duration::ZERO);
    json!({
        "policy": run.policy,
        "calls": run.calls,
        "pages": run.bill.pages,
        "tries": run.bill.tries,
        "tries_per_call": run.tries_per_call(),
        "credits": run.bill.credits,
        "junk": run.bill.junk,
        "double_charged": run.bill.double_charged,
        "over_limit": run.bill.over_limit,
        "peak_load": peak.tries,
        "peak_retries": peak.retries,
        "seconds": run.time.as_secs_f64(),
        "reasons": run.reasons,
    })
}
