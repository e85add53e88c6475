//! What is said before a run and after it.

use std::path::Path;

use retrywise::{Cost, Failure, Reason, Verdict};
use retrywise_core::{Halt, Rules};
use retrywise_jobs::{Finished, Job, Loaded, Rechecked, SetAside, State, Status, Stopped};

use crate::exit::{Exit, Result};
use crate::price::{Bill, PricePerGb};
use crate::{console, show};

const CAUSES_SHOWN: usize = 8;

/// A job's status as JSON, with its cost if there is a price.
#[derive(serde::Serialize)]
pub(crate) struct Priced<'a, H> {
    #[serde(flatten)]
    status: &'a Status,
    hosts: H,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost: Option<retrywise::Money>,
    #[serde(flatten)]
    bill: Option<Bill>,
}

impl<'a, H> Priced<'a, H> {
    pub(crate) fn new(status: &'a Status, hosts: H, price: Option<PricePerGb>) -> Self {
        let total = &status.total;
        Self {
            status,
            hosts,
            cost: price.map(|price| price.of(total.bytes)),
            bill: price.map(|price| price.bill(total.bytes_on_failures)),
        }
    }
}

pub(crate) fn dry_run(loaded: &Loaded, rules: &Rules, json: bool) -> Result<Exit> {
    about_the_input(loaded, false);
    if json {
        console::print_json(&serde_json::json!({
            "requests": loaded.requests,
            "duplicates": loaded.duplicates,
            "invalid": loaded.invalid,
            "pending": loaded.pending,
            "least_credits": loaded.least_credits,
            "most_credits": loaded.most_credits,
        }))?;
        return Ok(Exit::Success);
    }
    let cost = match (loaded.least_credits, loaded.most_credits) {
        _ if !rules.provider().is_api() => String::new(),
        (least, most) if least == most => {
            format!(" for {}", show::count(most, "credit", "credits"))
        }
        (least, most) => format!(" for {} to {} credits", show::number(least), show::number(most)),
    };
    let pending = show::number(loaded.pending);
    console::print(format!("{}\nA run would fetch {pending}{cost}.\n", contents(loaded)))?;
    let left = rules.max_credits().map(|cap| cap.saturating_sub(loaded.spent.credits_at_most()));
    if let Some(left) = left.filter(|&left| left < loaded.most_credits) {
        let left = show::count(left, "credit", "credits");
        console::warn(format_args!("the cap leaves {left}, and could stop it early"));
    }
    Ok(Exit::Success)
}

pub(crate) fn opening(job: &Job, quiet: bool) {
    let loaded = job.loaded();
    about_the_input(loaded, quiet);
    if job.is_remote() {
        console::warn(
            "the job's folder is on a network file system, and job.sqlite needs a local disk: a \
             crash, or a look at it from another machine, could damage it. Choose a local --out",
        );
    }
    if job.interrupted() > 0 {
        let lost = show::count(job.interrupted(), "request", "requests");
        console::warn(format_args!("the last run was cut off, which left {lost} uncertain"));
    }
    if !quiet {
        console::say(format_args!(
            "{} {} to fetch.",
            contents(loaded),
            show::number(loaded.pending)
        ));
    }
}

fn about_the_input(loaded: &Loaded, quiet: bool) {
    for note in loaded.notes.iter() {
        let text = show::foreign(&note.to_string());
        if note.is_warning() {
            console::warn(text);
        } else if !quiet {
            console::say(format_args!("note: {text}"));
        }
    }
    let Rechecked { passed, failed } = loaded.rechecked;
    if passed + failed > 0 && !quiet {
        console::say(format_args!(
            "note: the page checks have changed. Of the pages on disk, {} now pass and {} no \
             longer do.",
            show::number(passed),
            show::number(failed)
        ));
    }
    if let Some(address) = &loaded.other_address {
        console::warn(format_args!(
            "this job's first pages came from {}, and this run's address is another. If either \
             is a sandbox, its pages are made up: give the real job its own --out",
            if address.is_empty() { "the provider's own address" } else { address },
        ));
    }
    for (line, problem) in &loaded.invalid_examples {
        console::warn(format_args!("line {line}: {}", show::foreign(problem)));
    }
    let unshown = loaded.invalid - loaded.invalid_examples.len() as u64;
    if unshown > 0 {
        console::warn(format_args!("and {} more invalid", show::count(unshown, "line", "lines")));
    }
}

fn contents(loaded: &Loaded) -> String {
    let mut parts = vec![
        show::count(loaded.requests, "request", "requests"),
        show::count(loaded.duplicates, "duplicate", "duplicates"),
        show::count(loaded.invalid, "invalid line", "invalid lines"),
    ];
    if loaded.other_shards > 0 {
        parts.push(format!("{} for other shards", show::number(loaded.other_shards)));
    }
    format!("The input has {}.", parts.join(", "))
}

/// Autoparse's pages have another shape than Extract's, which whatever reads them must know.
pub(crate) fn fallbacks(status: &Status) {
    if status.fell_back > 0 {
        console::warn(format_args!(
            "{} fell back from Extract to Autoparse; results.jsonl marks them with fell_back",
            show::count(status.fell_back, "page", "pages")
        ));
    }
}

/// People move pages out of the folder, so this is said and nothing more.
pub(crate) fn lost(status: &Status) -> Option<String> {
    (status.lost > 0).then(|| {
        format!(
            "The folder has lost {}: moved, deleted or changed in size. Only --resend lost \
             fetches such a page again.",
            show::count(status.lost, "page", "pages")
        )
    })
}

/// Pages, tries and the bill, and why anything is missing.
pub(crate) fn totals(status: &Status, price: Option<PricePerGb>) -> String {
    let total = &status.total;
    let mut bill = show::bytes(total.bytes);
    if total.credits + total.credits_uncertain > 0 || status.provider.as_deref() != Some("direct") {
        bill = show::credits(Cost::new(total.credits, total.credits_uncertain, 0));
        if total.credits_on_failures > 0 {
            bill += &format!(" ({} of it for no page)", show::number(total.credits_on_failures));
        }
    } else if total.bytes_on_failures > 0 {
        bill += &format!(" ({} of it on failures)", show::bytes(total.bytes_on_failures));
    }
    let mut lines = vec![format!(
        "{} of {}, in {}, for {bill}.",
        show::number(total.done),
        show::count(total.requests - total.invalid, "page", "pages"),
        show::count(total.tries, "try", "tries"),
    )];
    if let Some(price) = price {
        lines.push(format!("Cost: {}.", price.explain(total.bytes, total.bytes_on_failures)));
    }
    let mut add = |count, what: String| {
        lines.extend((count > 0).then(|| format!("{:>9} {what}", show::number(count))));
    };
    let (shown, rest) = status.set_aside.split_at(status.set_aside.len().min(CAUSES_SHOWN));
    shown.iter().for_each(|cause| add(cause.count, describe(cause)));
    add(rest.iter().map(|cause| cause.count).sum(), "set aside for other causes".to_owned());
    add(total.invalid, State::Invalid.to_string());
    add(total.pending, State::Pending.to_string());
    if status.set_aside.iter().any(|it| it.reason.as_deref() == Some(Reason::Budget.name())) {
        lines.push("The retry budget cost pages; --set budget.enabled=false lifts it.".to_owned());
    }
    if status.set_aside.iter().any(|it| it.code.as_deref() == Some(Failure::TooLarge.name())) {
        lines.push(
            "Answers over limits.answer are paid for and dropped; raise it before you resend them, \
             as in --set limits.answer=1GiB."
                .to_owned(),
        );
    }
    lines.extend(lost(status));
    lines.join("\n")
}

fn describe(SetAside { state, reason, status, code, .. }: &SetAside) -> String {
    let last_try = status.iter().map(u16::to_string).chain(code.clone()).collect::<Vec<_>>();
    let last_try = if last_try.is_empty() { "not answered".to_owned() } else { last_try.join(" ") };
    match reason.as_ref().filter(|_| *state == State::Exhausted) {
        Some(reason) => format!("{state}: {last_try} ({reason})"),
        None => format!("{state}: {last_try}"),
    }
}

/// The totals, where the files are, and what to type next.
pub(crate) fn closing(status: &Status, folder: Option<&Path>, price: Option<PricePerGb>) -> String {
    let mut text = totals(status, price);
    let results = folder.map(|folder| folder.join("results.jsonl")).filter(|file| file.is_file());
    if status.running {
        text += "\nThe job is running.";
    } else if let Some(results) = results {
        text += &format!("\nEach request is listed, with its file, in {}.", results.display());
    }
    if status.kept > 0 {
        text += &format!(
            "\nFor {} there is a paid answer that cannot pass for the page; kept_file names it.",
            show::count(status.kept, "request", "requests")
        );
    }
    if status.in_flight > 0 && !status.running {
        text += &format!(
            "\nThe last run was cut off, so {} of the pending may have been sent. The next run \
             settles them, and adds them to the bill.",
            show::number(status.in_flight)
        );
    }
    for (purpose, command) in next_steps(status) {
        text += &format!("\n{purpose}:\n  {command}");
    }
    text
}

/// What can be done next, and the command that does it.
pub(crate) fn next_steps(status: &Status) -> Vec<(&'static str, String)> {
    let total = &status.total;
    let has_a_cap =
        |command: &String| command.contains("--max-credits") || command.contains("--max-bytes");
    let resume = match status.command.as_ref().is_some_and(has_a_cap) {
        true => "To resume, with a higher cap if that is what stopped it",
        false => "To resume",
    };
    let is_bad_page = |it: &&SetAside| it.reason.as_deref() == Some(Reason::BadPage.name());
    let bad_pages = status.set_aside.iter().filter(is_bad_page).map(|it| it.count).sum();
    let steps = [
        (total.pending, resume, ""),
        (total.exhausted, "To try the exhausted again", " --resend exhausted"),
        (bad_pages, "To buy the bad pages again", " --resend bad_page"),
        (
            total.rejected.saturating_sub(bad_pages),
            "To try the rejected again, once the cause is gone",
            " --resend rejected",
        ),
        (total.uncertain, "To fetch the uncertain, perhaps paying twice", " --resend uncertain"),
        (status.lost, "To fetch the lost pages, paying again", " --resend lost"),
    ];
    let command = status.command.as_deref().filter(|_| !status.running);
    let step = |(count, purpose, flag)| {
        Some((purpose, format!("{}{flag}", command.filter(|_| count > 0)?)))
    };
    steps.into_iter().filter_map(step).collect()
}

/// Says why a run stopped early, if it did, and gives the exit code.
pub(crate) fn verdict(
    Finished { stopped, status }: &Finished,
    rules: &Rules,
    folder: &Path,
) -> Exit {
    let total = &status.total;
    match stopped {
        Some(Stopped::Interrupted) => return Exit::Interrupted,
        Some(Stopped::Disk(error)) => {
            console::error(error);
            return if error.is_usage() { Exit::Usage } else { Exit::Resumable };
        }
        Some(Stopped::Halted(halt, last)) if total.pending > 0 => {
            let why = match halt {
                Halt::SpendCap if rules.max_bytes().is_some_and(|cap| total.bytes >= cap) => {
                    "the job has reached its cap in bytes. Raise --max-bytes to go on."
                }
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
            stopped_after(why, last.as_ref().filter(|_| *halt != Halt::SpendCap));
        }
        Some(Stopped::Host(host, last)) if total.pending > 0 => {
            stopped_after(
                &format!("there is a problem with the account at {host}."),
                last.as_ref(),
            );
        }
        Some(Stopped::BadPages { host, last, kept_file }) if total.pending > 0 => {
            let whose = host.as_ref().map_or("of the job".to_owned(), |it| format!("from {it}"));
            let kept = kept_file.as_ref().map(|file| folder.join(file));
            let kept = kept.map(|file| format!(" One is kept as {}.", file.display()));
            let why = format!(
                "the first pages {whose} were all bad, so no more were bought.{}",
                kept.unwrap_or_default()
            );
            stopped_after(&why, Some(last));
        }
        Some(Stopped::FleetCap(spent)) if total.pending > 0 => {
            console::error(at_the_fleets_cap(*spent, rules));
        }
        Some(Stopped::FleetAway(cause)) if total.pending > 0 => console::error(format_args!(
            "stopped: the fleet's server is away ({cause}), and the spend cap cannot be kept \
             without it. Resume when it is back."
        )),
        _ if total.done == total.requests => return Exit::Success,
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
        (show::credits(spent), "--max-credits")
    };
    format!(
        "stopped: another try could pass the spend cap. In a fleet the cap is the account's, and \
         all its jobs together have spent {spent}. Raise {flag} to go on. The count starts afresh \
         when spend.period ends, if the policy sets one, or if the fleet's keys are deleted while \
         all its processes are stopped, and jobs resume with --fleet-spent 0."
    )
}
