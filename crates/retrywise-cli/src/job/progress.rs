//! A run's progress on stderr: a bar on a terminal, and a line now and then in a log.

use std::cell::Cell;
use std::fmt;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use retrywise::{Cost, Provider};
use retrywise_core::Cause;
use retrywise_jobs::{Event, Progress, Waiting};

use crate::{console, show};

const LOG_EVERY: Duration = Duration::from_secs(10);
/// This many retries are told; a large job would otherwise drown everything else in them.
const RETRIES_TOLD: u32 = 10;

pub(super) struct Display {
    bar: ProgressBar,
    provider: Provider,
    quiet: bool,
    began: Instant,
    /// How many requests had ended before this run.
    ended_before: Cell<Option<u64>>,
    last_logged: Cell<Instant>,
    was_waiting: Cell<bool>,
    is_loading: Cell<bool>,
    retries: Cell<u32>,
    late: Cell<u32>,
    has_told_of_a_key: Cell<bool>,
}

impl Display {
    pub(super) fn new(provider: Provider, quiet: bool) -> Self {
        let bar = if quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
        let style = ProgressStyle::with_template("{bar:20} {wide_msg}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
        let began = Instant::now();
        Self {
            bar: bar.with_style(style).with_finish(ProgressFinish::AndClear),
            provider,
            quiet,
            began,
            ended_before: Cell::new(None),
            last_logged: Cell::new(began),
            was_waiting: Cell::new(false),
            is_loading: Cell::new(false),
            retries: Cell::new(0),
            late: Cell::new(0),
            has_told_of_a_key: Cell::new(false),
        }
    }

    pub(super) fn show(&self, event: &Event<'_>) {
        let name = |host: Option<&str>| host.unwrap_or(self.provider_name()).to_owned();
        match *event {
            // While sitemaps are fetched, the counts are not yet those of the pages.
            Event::Progress(ref progress)
                if progress.waiting.is_none() && self.is_loading.get() => {}
            Event::Progress(ref progress) => self.progress(progress),
            Event::FetchingSitemaps(count) => {
                self.is_loading.set(true);
                self.say(format_args!("Fetching {}.", show::count(count, "sitemap", "sitemaps")));
            }
            Event::Loaded(loaded) => {
                self.is_loading.set(false);
                self.ended_before.set(None);
                self.bar.suspend(|| super::opening::input(loaded, self.quiet));
            }
            Event::Retry(host, failed) => {
                let earlier = self.retries.replace(self.retries.get().saturating_add(1));
                let wait = show::duration(failed.wait.unwrap_or_default());
                if earlier < RETRIES_TOLD {
                    self.say(format_args!("{host}: {}; retrying in {wait}", failed.verdict));
                } else if earlier == RETRIES_TOLD {
                    self.say("Further retries are counted, not shown.");
                }
            }
            Event::Late(host) => {
                if self.late.replace(self.late.get().saturating_add(1)) == 0 {
                    self.say(format_args!(
                        "{host}: a try is late. It may be paid for, so it is listened to until \
                         the API's own limit; --set keep_late=false would abandon it."
                    ));
                }
            }
            Event::Parked(host) => self.say(format_args!(
                "{} keeps failing, so it is parked, and probed now and then.",
                name(host)
            )),
            Event::GaveUp(host) => self.say(format_args!(
                "Patience with {} has run out; what waits for it is set aside, unsent.",
                name(host)
            )),
            Event::DomainRefused(host, verdict) => {
                self.say(format_args!("{host}: {verdict}. Its other URLs are set aside, unsent."));
            }
            Event::Turned(host, verdict) => self.bar.suspend(|| {
                console::warn(format_args!(
                    "no more is bought from {host}, which gives {verdict}."
                ));
            }),
            Event::KeyInPage(_) if self.has_told_of_a_key.replace(true) => {}
            Event::KeyInPage(url) => self.bar.suspend(|| {
                console::warn(format_args!(
                    "the page of {url} repeats your API key. Only you can read its file, and that \
                     of any other such page; take the key out before you share them."
                ));
            }),
            Event::FleetAway(cause) => self.bar.suspend(|| {
                console::warn(format_args!(
                    "the fleet's server is away ({cause}). Until it is back, a run with a spend \
                     cap sends nothing, and one without keeps two slots."
                ));
            }),
            Event::FleetBack => self.say("The fleet's server is back."),
        }
    }

    pub(super) fn say(&self, message: impl fmt::Display) {
        if !self.quiet {
            self.bar.suspend(|| console::say(message));
        }
    }

    fn progress(&self, progress: &Progress<'_>) {
        let tally = progress.tally;
        let total = tally.requests - tally.invalid;
        let ended = total.saturating_sub(tally.pending);
        let ended_before = self.ended_before.get().unwrap_or(ended);
        self.ended_before.set(Some(ended_before));

        let mut parts = vec![format!("{}/{} pages", show::number(tally.done), show::number(total))];
        if ended > tally.done {
            parts.push(format!("{} set aside", show::number(ended - tally.done)));
        }
        if self.late.get() > 0 {
            parts.push(format!("{} late", show::number(self.late.get().into())));
        }
        parts.push(match self.provider.is_api() || tally.credits > 0 {
            true => show::credits(Cost::new(tally.credits, tally.credits_uncertain, 0)),
            false => show::bytes(tally.bytes),
        });
        parts.extend(tally.cost.map(|cost| format!("cost {cost}")));
        parts.extend(tally.cost_per_page().map(|cost| format!("{cost} a page")));
        let rate = ended.saturating_sub(ended_before) as f64 / self.began.elapsed().as_secs_f64();
        match (&progress.waiting, Duration::try_from_secs_f64(tally.pending as f64 / rate)) {
            // First, so that a narrow terminal does not cut it off.
            (Some(waiting), _) => parts.insert(0, self.waiting(waiting)),
            (None, Ok(left)) => parts.push(format!("{rate:.1}/s, {} left", seconds(left))),
            (None, Err(_)) => {}
        }

        let line = parts.join(", ");
        let starts_waiting = progress.waiting.is_some() && !self.was_waiting.get();
        if !self.bar.is_hidden() {
            self.bar.set_length(total);
            self.bar.set_position(ended);
            self.bar.set_message(line);
        } else if starts_waiting || self.last_logged.get().elapsed() >= LOG_EVERY {
            self.last_logged.set(Instant::now());
            self.was_waiting.set(progress.waiting.is_some());
            self.say(line);
        }
    }

    fn waiting(&self, waiting: &Waiting<'_>) -> String {
        let Waiting { host, other_hosts, cause, lasted, next } = *waiting;
        if cause == Cause::Slot {
            let holders = "that other processes or abandoned tries hold";
            return format!("waiting for slots or credits {holders} ({} so far)", seconds(lasted));
        }
        let mut whom = host.unwrap_or(self.provider_name()).to_owned();
        if other_hosts > 0 {
            whom += &format!(" and {} more", show::number(other_hosts as u64));
        }
        let why = match cause {
            Cause::Backoff => "between passes".to_owned(),
            Cause::PlanFull => format!("others have held all its slots for {}", seconds(lasted)),
            Cause::HostTested => "finding out what gets past its blocks".to_owned(),
            _ if cause.is_pace() => "at its rate".to_owned(),
            _ if cause.is_park() => format!("parked for {}", seconds(lasted)),
            _ => format!("paused for {}", seconds(lasted)),
        };
        format!("waiting for {whom} ({why}, next try in {})", seconds(next))
    }

    fn provider_name(&self) -> &'static str {
        if self.provider.is_api() { self.provider.name() } else { "the network" }
    }
}

/// Whole seconds, so that the line does not flicker.
fn seconds(duration: Duration) -> String {
    show::duration(Duration::from_secs(duration.as_secs().max(1)))
}
