//! What a run waits for, in words.

use std::time::Duration;

use retrywise_jobs::{Cause, Outlook, Wait};

use crate::show;

/// The longest wait, for the line of progress.
pub(super) fn longest(outlook: &Outlook, provider: &str) -> Option<String> {
    let (wait, others) = outlook.waiting_for.split_first()?;
    let more = match others.len() + outlook.other_waits {
        0 => String::new(),
        count => format!(" and {} more", show::number(count as u64)),
    };
    Some(format!("waiting for {} ({}){more}", whom(wait, provider), why(wait)))
}

/// The time left and each wait, as lines for `status`.
pub(super) fn all(outlook: &Outlook, provider: &str) -> String {
    let left = outlook.seconds_left.map(|left| format!(", in about {}", seconds(left)));
    let requests = show::count(outlook.requests_left, "request", "requests");
    let mut text = format!("\nThe job is running: {requests} to go{}.", left.unwrap_or_default());
    for wait in &outlook.waiting_for {
        let left = wait.seconds_left.map(|left| format!(", in about {}", seconds(left)));
        text += &format!(
            "\nIt waits for {} ({}): {} to go{}.",
            whom(wait, provider),
            why(wait),
            show::count(wait.requests, "request", "requests"),
            left.unwrap_or_default()
        );
    }
    if outlook.other_waits > 0 {
        text += &format!(
            "\nIt waits for {} too.",
            show::count(outlook.other_waits as u64, "other host", "other hosts")
        );
    }
    text
}

/// Whole seconds, so that the line does not flicker.
pub(super) fn seconds(count: u64) -> String {
    show::duration(Duration::from_secs(count.max(1)))
}

fn whom<'a>(wait: &'a Wait, provider: &'a str) -> &'a str {
    match (&wait.host, wait.cause) {
        (Some(host), _) => host,
        (None, Cause::Slot) => "slots or credits",
        (None, _) if provider == "direct" => "the network",
        (None, _) => provider,
    }
}

fn why(wait: &Wait) -> String {
    let so_far = seconds(wait.seconds_so_far);
    match (wait.cause, wait.interval_ms) {
        (_, Some(millis @ ..=1000)) => {
            format!("at its rate of {:.1}/s", 1000.0 / millis.max(1) as f64)
        }
        (_, Some(millis)) => {
            format!("at its rate of one every {}", show::duration(Duration::from_millis(millis)))
        }
        (Cause::Share, _) => "at its host_concurrency".to_owned(),
        (Cause::Backoff, _) => "between retries or passes".to_owned(),
        (Cause::Slot, _) => {
            format!("other processes or abandoned tries have held them for {so_far}")
        }
        (Cause::PlanFull, _) => format!("others have held all its slots for {so_far}"),
        (Cause::HostTested, _) => "finding out what gets past its blocks".to_owned(),
        (Cause::HostParked | Cause::ProviderParked, _) => format!("parked for {so_far}"),
        (Cause::HostPaused | Cause::AccountPaused, _) => format!("paused for {so_far}"),
        _ => "at its rate".to_owned(),
    }
}
