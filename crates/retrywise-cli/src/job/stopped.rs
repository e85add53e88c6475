//! Why a run stopped early, and its exit code.

use std::path::Path;

use retrywise::{Cost, Verdict};
use retrywise_core::{Halt, Rules, Time};
use retrywise_jobs::{Finished, Stopped};

use crate::exit::Exit;
use crate::{console, show};

/// Says why a run stopped early, if it did, and gives the exit code.
pub(crate) fn explain(
    Finished { stopped, refreshed, status, .. }: &Finished,
    rules: &Rules,
    folder: &Path,
) -> Exit {
    let total = &status.total;
    // What a cap keeps the planner from refreshing is no unfinished work, and a host that has
    // turned always leaves some.
    let left = match (rules.keep_fresh(), stopped) {
        (Some(_), None) if !rules.is_offline() => 0,
        (Some(_), Some(Stopped::BadPages { .. })) => refreshed.left.max(1),
        _ => refreshed.left,
    };
    let is_unfinished = total.pending + left > 0;
    match stopped {
        Some(Stopped::Interrupted) => return Exit::Interrupted,
        Some(Stopped::Failed(error)) => {
            console::error(error);
            return if error.is_usage() { Exit::Usage } else { Exit::Resumable };
        }
        Some(Stopped::Halted(halt, last)) if is_unfinished => {
            let why = match halt {
                Halt::SpendCap if rules.max_bytes().is_some_and(|cap| total.bytes >= cap) => {
                    "the job has reached its cap in bytes. Raise --max-bytes to go on."
                }
                Halt::SpendCap if rules.max_cost().is_some() => match rules.max_credits() {
                    None => {
                        "another try could pass the job's spend cap. Raise --max-cost to go on."
                    }
                    Some(_) => {
                        "another try could pass --max-cost or --max-credits. Raise it to go on."
                    }
                },
                Halt::SpendCap => {
                    "another try could pass the job's spend cap. Raise --max-credits to go on."
                }
                Halt::BadRequests => "one request after another was refused as bad.",
                Halt::Uncertain => "one try after another may have been charged and gave no page.",
                Halt::TooLarge => {
                    "one answer after another was over limits.answer, and was dropped."
                }
                _ => "there is a problem with the account.",
            };
            let has_a_period =
                *halt == Halt::SpendCap && rules.period_start(Time::default()).is_some();
            let renewal = if has_a_period { " The next spend.period starts afresh." } else { "" };
            stopped_after(
                &format!("{why}{renewal}"),
                last.as_ref().filter(|_| *halt != Halt::SpendCap),
            );
        }
        Some(Stopped::Host(host, last)) if is_unfinished => {
            stopped_after(
                &format!("there is a problem with the account at {host}."),
                last.as_ref(),
            );
        }
        Some(Stopped::BadPages { host, last, kept_file }) if is_unfinished => {
            let how = if last.is_missing() { "missing" } else { "bad" };
            let what = match host {
                Some(host) => format!(
                    "a streak of pages from {host} were {how}, and so were others picked at random"
                ),
                None => format!("the pages of host after host were {how}"),
            };
            let kept = kept_file.as_ref().map(|file| folder.join(file));
            let kept = kept.map(|file| format!(" One is kept as {}.", file.display()));
            let why = format!(
                "{what}. That is a block, an outage, a redesign or a wrong check, so no more were \
                 bought.{}",
                kept.unwrap_or_default()
            );
            stopped_after(&why, Some(last));
        }
        Some(Stopped::FleetCap(spent)) if is_unfinished => {
            console::error(at_the_fleets_cap(*spent, rules));
        }
        Some(Stopped::FleetAway(cause)) if is_unfinished => console::error(format_args!(
            "stopped: the fleet's server is away ({cause}), and the spend cap cannot be kept \
             without it. Resume when it is back."
        )),
        _ if is_unfinished && rules.is_offline() => console::error(format_args!(
            "the cache has no page that is young enough and passes the checks for {}. Leave out --offline to fetch the rest.",
            show::count(total.pending + refreshed.left, "request", "requests")
        )),
        _ if refreshed.failed + left > 0 => return Exit::Failed,
        _ if total.done + status.missing + total.unlisted == total.requests => {
            return Exit::Success;
        }
        _ => return Exit::Failed,
    }
    Exit::Resumable
}

fn stopped_after(why: &str, last: Option<&Verdict>) {
    let last = last.map(|it| format!(" The last: {it}. {}", it.advice.unwrap_or_default()));
    console::error(format!("stopped: {why}{}", last.unwrap_or_default()).trim_end());
}

fn at_the_fleets_cap(spent: Cost, rules: &Rules) -> String {
    let (spent, flag) = if rules.max_bytes().is_some_and(|cap| spent.bytes >= cap) {
        (show::bytes(spent.bytes), "--max-bytes")
    } else {
        (
            show::credits(spent),
            if rules.max_cost().is_some() { "--max-cost" } else { "--max-credits" },
        )
    };
    format!(
        "stopped: another try could pass the spend cap. In a fleet the cap is the account's, and \
         all its jobs together have spent {spent}. Raise {flag} to go on. The count starts afresh \
         when spend.period ends, if the policy sets one, or if the fleet's keys are deleted while \
         all its processes are stopped, and jobs resume with --fleet-spent 0."
    )
}
