//! A comparison's rows, for people and for programs.

use std::collections::BTreeMap;
use std::time::Duration;

use retrywise_lab::simulator::Run;
use serde::Serialize;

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

#[derive(Serialize)]
pub(super) struct Json<'a> {
    policy: &'a str,
    calls: u64,
    pages: u64,
    tries: u64,
    tries_per_call: f64,
    credits: u64,
    junk: u64,
    double_charged: u64,
    over_limit: u64,
    peak_load: u32,
    peak_retries: u32,
    seconds: f64,
    reasons: &'a BTreeMap<&'static str, u64>,
}

pub(super) fn json(run: &Run) -> Json<'_> {
    let peak = run.load.peak(Duration::ZERO);
    Json {
        policy: run.policy,
        calls: run.calls,
        pages: run.bill.pages,
        tries: run.bill.tries,
        tries_per_call: run.tries_per_call(),
        credits: run.bill.credits,
        junk: run.bill.junk,
        double_charged: run.bill.double_charged,
        over_limit: run.bill.over_limit,
        peak_load: peak.tries,
        peak_retries: peak.retries,
        seconds: run.time.as_secs_f64(),
        reasons: &run.reasons,
    }
}
