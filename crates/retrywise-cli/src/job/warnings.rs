//! What a job's user must be told even by a quiet run, or by a program.

use std::path::Path;

use retrywise_core::Rules;
use retrywise_input::Note;
use retrywise_jobs::{Event, FieldlessHost, Finished, Followed, Loaded, Status, VanishedField};

use super::fresh;
use crate::show;

/// About the job's folder, once it is open.
pub fn at_the_start(loaded: &Loaded) -> Vec<String> {
    let remote = loaded.is_remote.then(|| {
        "the job's folder is on a network file system, and job.sqlite needs a local disk: a crash, \
         or a look at it from another machine, could damage it. Choose a local --out"
            .to_owned()
    });
    let cut_off = (loaded.interrupted > 0).then(|| {
        let lost = show::count(loaded.interrupted, "request", "requests");
        format!("the last run was cut off, which left {lost} uncertain")
    });
    remote.into_iter().chain(cut_off).collect()
}

/// About what the job has and this run lacks.
pub fn about_the_settings(loaded: &Loaded) -> Vec<String> {
    let fields = (!loaded.dropped_fields.is_empty()).then(|| {
        format!(
            "this run lacks the job's fields {}, which leave its table. Give them again to have \
             them read from the pages on disk, free",
            loaded.dropped_fields.join(", ")
        )
    });
    let address = loaded.other_address.as_ref().map(|address| {
        format!(
            "this job's first pages came from {}, and this run's address is another. If either is \
             a sandbox, its pages are made up: give the real job its own --out",
            if address.is_empty() { "the provider's own address" } else { address },
        )
    });
    let links = loaded.drops_links.then(|| {
        "the job's last run followed links, and this one does not, so its lists are checked like \
         any page. Give --follow again to have them read from disk, free"
            .to_owned()
    });
    fields.into_iter().chain(links).chain(address).collect()
}

/// The choices in reading the input that may buy the wrong pages, and the first invalid lines.
pub fn about_the_input(loaded: &Loaded) -> Vec<String> {
    let notes = loaded.notes.iter().filter(|(_, note)| note.is_warning()).map(note);
    let examples = loaded.invalid_examples.iter().map(|example| show::foreign(example));
    let unshown = loaded.invalid - loaded.invalid_examples.len() as u64;
    let unshown = (unshown > 0)
        .then(|| format!("and {} more invalid", show::count(unshown, "line", "lines")));
    notes.chain(examples).chain(unshown).collect()
}

pub(super) fn note((input, note): &(Option<String>, Note)) -> String {
    show::foreign(
        &input.as_ref().map_or_else(|| note.to_string(), |name| format!("{name}: {note}")),
    )
}

/// Finds the warnings among a run's events.
#[derive(Debug, Default)]
pub struct WhileRunning {
    has_told_of_a_key: bool,
}

impl WhileRunning {
    /// None for most events.
    pub fn warning(&mut self, event: &Event<'_>) -> Option<String> {
        Some(match *event {
            Event::Turned(host, verdict) => {
                format!("no more is bought from {host}. One of its tries gave {verdict}.")
            }
            Event::KeyInPage(url) if !std::mem::replace(&mut self.has_told_of_a_key, true) => {
                format!(
                    "the page of {url} repeats your API key. Only you can read its file, and that \
                     of any other such page; take the key out before you share them."
                )
            }
            Event::StoreAway(why) => format!(
                "{why}. Until it is back, a run with a spend cap \
                 sends nothing, and one without keeps two slots."
            ),
            Event::Rereading(rereading) if rereading.is_over() && rereading.lost > 0 => format!(
                "the new fields cannot be read from {} that the folder has lost. The old values \
                 stand until a refresh, or --resend lost",
                show::count(rereading.lost, "page", "pages")
            ),
            _ => return None,
        })
    }
}

/// About what the run has found.
pub fn at_the_end(finished: &Finished, rules: &Rules, folder: &Path) -> Vec<String> {
    let warnings = fallbacks(&finished.status).into_iter().chain(fresh::warnings(finished, rules));
    let warnings = warnings.chain(unfound_fields(&finished.unfound_fields));
    let warnings = warnings.chain(fieldless_hosts(&finished.fieldless_hosts, folder));
    let warnings = warnings.chain(vanished_fields(&finished.vanished_fields, folder));
    warnings
        .chain(finished.followed.iter().flat_map(selectors))
        .chain(unknown_links(&finished.status))
        .collect()
}

/// Autoparse's pages have another shape than Extract's, which whatever reads them must know.
fn fallbacks(status: &Status) -> Option<String> {
    (status.fell_back > 0).then(|| {
        format!(
            "{} fell back from Extract to Autoparse; results.jsonl marks them with fell_back",
            show::count(status.fell_back, "page", "pages")
        )
    })
}

/// Any page that is lacking may have been a list.
pub(crate) fn unknown_links(status: &Status) -> Option<String> {
    let total = &status.total;
    let states = [("uncertain", total.uncertain), ("exhausted", total.exhausted)];
    let states: Vec<_> = states.iter().filter(|(_, count)| *count > 0).map(|it| it.0).collect();
    (status.unfollowed > 0).then(|| {
        format!(
            "{} could not be had, so the pages behind any links there are unknown. To fetch them \
             and follow their links, run again with --resend {}",
            show::count(status.unfollowed, "page", "pages"),
            if states.is_empty() { "rejected".to_owned() } else { states.join(",") }
        )
    })
}

fn selectors(Followed { unmatched, doubtful, .. }: &Followed) -> Vec<String> {
    let too_little = unmatched.iter().map(|(selector, hosts)| {
        let hosts = match hosts.len() as u64 - 1 {
            0 => hosts[0].clone(),
            more => format!("{} and {}", hosts[0], show::count(more, "more host", "more hosts")),
        };
        format!(
            "--follow {selector:?} matches no link on {hosts}, or none that stays on the site. If \
             it should, give another selector, and the pages on disk are read again, free"
        )
    });
    let too_much = doubtful.iter().map(|(count, url)| {
        format!(
            "only links have let {} pass your checks, such as {url}. If that is no list, narrow \
             --follow until it matches nothing there, and it is checked again. If it is, give lists \
             a selector of their own",
            show::count(*count, "page", "pages")
        )
    });
    too_little.chain(too_much).collect()
}

fn unfound_fields(names: &[String]) -> Option<String> {
    (!names.is_empty()).then(|| {
        format!(
            "no page has a value for {}. Give a field another source with --field, and the pages \
             are read again, free",
            names.join(", ")
        )
    })
}

fn fieldless_hosts(hosts: &[FieldlessHost], folder: &Path) -> Option<String> {
    let (FieldlessHost { host, pages, file, .. }, others) = hosts.split_first()?;
    let others = match others.len() as u64 {
        0 => String::new(),
        count => format!(", nor on those of {}", show::count(count, "other host", "other hosts")),
    };
    Some(format!(
        "no field was found on any of the {} pages of {host}{others}. Look at {}. If it is a \
         block page, give --reject-text some of its words; otherwise name a source with --field",
        show::number(*pages),
        folder.join(file).display()
    ))
}

fn vanished_fields(vanished: &[VanishedField], folder: &Path) -> Vec<String> {
    const TOLD: usize = 10;
    let told = vanished.iter().take(TOLD).map(|VanishedField { host, field, pages, lacking, file, .. }| {
        format!(
            "{host} nearly always had the field {field}, but {} of its {} pages in this run lack \
             it, such as {}. If the site was redesigned, give the field a new source; the pages \
             are then read again, free",
            show::number(*lacking),
            show::number(*pages),
            folder.join(file).display()
        )
    });
    let untold = (vanished.len() > TOLD).then(|| {
        let more =
            show::count((vanished.len() - TOLD) as u64, "more field has", "more fields have");
        format!("and {more} gone from their hosts")
    });
    told.chain(untold).collect()
}
