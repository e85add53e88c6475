//! Why a run stopped early, and its exit code.

use std::path::Path;

use retrywise::Verdict;
use retrywise_core::{Halt, LedgerSetting, Rules};
use retrywise_jobs::{Finished, Stopped};

use crate::exit::Exit;
use crate::{console, show};

const FLEETS_CAP: &str = "In a fleet the cap is the account's, and counts all its jobs together. \
    Raise it to go on. The count starts afresh when spend.period ends, if the policy sets one, or \
    if the fleet's keys are deleted while all its processes are stopped, and jobs resume with \
    --fleet-spent 0.";
const LEDGERS_CAP: &str = "A ledger counts all that the account has spent through it. Raise the cap \
    to go on, or correct the count with `retrywise ledger set`.";

/// Says why a run stopped early, if it did, and gives the exit code.
pub(crate) fn explain(finished: &Finished, rules: &Rules, folder: &Path) -> Exit {
    let Finished { stopped, refreshed, status, .. } = finished;
    let (why, total) = (why(finished, rules, folder), &status.total);
    why.iter().for_each(console::error);
    match stopped {
        Some(Stopped::Interrupted) => Exit::Interrupted,
        Some(Stopped::Failed(error)) if error.is_usage() => Exit::Usage,
        _ if why.is_some() => Exit::Resumable,
        _ if refreshed.failed + refreshes_left(finished, rules) > 0 => Exit::Failed,
        _ if total.done + status.missing + total.unlisted == total.requests => Exit::Success,
        _ => Exit::Failed,
    }
}

fn refreshes_left(Finished { stopped, refreshed, .. }: &Finished, rules: &Rules) -> u64 {
    // What a cap keeps the planner from refreshing is no unfinished work, and a host that has
    // turned always leaves some.
    match (rules.keep_fresh(), stopped) {
        (Some(_), None) if !rules.is_offline() => 0,
        (Some(_), Some(Stopped::BadPages { .. })) => refreshed.left.max(1),
        _ => refreshed.left,
    }
}

/// Why a run has left work for another, unless that was its user's wish.
pub fn why(finished: &Finished, rules: &Rules, folder: &Path) -> Option<String> {
    let Finished { stopped, refreshed, status, .. } = finished;
    let total = &status.total;
    let is_unfinished = total.pending + refreshes_left(finished, rules) > 0;
    Some(match stopped {
        Some(Stopped::Interrupted) => return None,
        Some(Stopped::Failed(error)) => error.to_string(),
        Some(Stopped::MaxUrls) => format!(
            "stopped: links have added {} URLs, and there are more. Raise --max-urls to go on, or \
             narrow --follow if these are not the pages that you want.",
            show::number(rules.max_urls().unwrap_or_default())
        ),
        Some(Stopped::NoRobots(address)) if !(is_unfinished && rules.is_offline()) => format!(
            "stopped: {address} could not be had, so no link to that site was followed. Its row \
             says why. Run again to try once more, or give --ignore-robots."
        ),
        Some(Stopped::Halted(Halt::SpendCap, _)) if is_unfinished => at_the_jobs_cap(rules),
        Some(Stopped::Halted(halt, last)) if is_unfinished => {
            let why = match halt {
                Halt::BadRequests => "one request after another was refused as bad.",
                Halt::Uncertain => "one try after another may have been charged and gave no page.",
                Halt::TooLarge => {
                    "one answer after another was over limits.answer, and was dropped."
                }
                _ => "there is a problem with the account.",
            };
            stopped_after(why, last.as_ref())
        }
        Some(Stopped::Host(host, last)) if is_unfinished => {
            stopped_after(&format!("there is a problem with the account at {host}."), last.as_ref())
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
            stopped_after(&why, Some(last))
        }
        Some(Stopped::Cap { counts, is_a_fleets }) if is_unfinished => {
            let to_go_on = match (*is_a_fleets, rules.ledger()) {
                (true, _) => FLEETS_CAP,
                (false, LedgerSetting::File(_)) => LEDGERS_CAP,
                (false, _) => "Raise the cap to go on.",
            };
            format!("stopped: another try could pass a spend cap: {counts}. {to_go_on}")
        }
        Some(Stopped::StoreAway(why)) if is_unfinished => format!(
            "stopped: {why}. The spend cap cannot be kept without it, so resume when it is back."
        ),
        _ if is_unfinished && rules.is_offline() => format!(
            "the cache has no page that is young enough and passes the checks for {}. Leave out --offline to fetch the rest.",
            show::count(total.pending + refreshed.left, "request", "requests")
        ),
        _ => return None,
    })
}

fn stopped_after(why: &str, last: Option<&Verdict>) -> String {
    let last = last.map(|it| format!(" The last: {it}. {}", it.advice.unwrap_or_default()));
    format!("stopped: {why}{}", last.unwrap_or_default()).trim_end().to_owned()
}

fn at_the_jobs_cap(rules: &Rules) -> String {
    let caps = [
        rules.max_cost().map(|_| "--max-cost"),
        rules.max_credits().map(|_| "--max-credits"),
        rules.max_bytes().map(|_| "--max-bytes"),
    ];
    let flags = caps.into_iter().flatten().collect::<Vec<_>>().join(" or ");
    let renewal =
        rules.period().map(|period| show::moment(period.around(retrywise_cache::now()).end));
    let renewal = renewal.map(|at| format!(" It starts afresh on {at}.")).unwrap_or_default();
    format!("stopped: another try could pass the job's spend cap. Raise {flags} to go on.{renewal}")
}
