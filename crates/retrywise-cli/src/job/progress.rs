//! A run's progress on stderr: a bar on a terminal, and a line now and then in a log.

use std::fmt;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use retrywise::{Cost, Provider};
use retrywise_jobs::{Event, Progress, Rereading, Wait};

use super::waits;
use super::warnings::WhileRunning;
use crate::{console, show};

const LOG_EVERY: Duration = Duration::from_secs(10);
/// This many retries are told; a large job would otherwise drown everything else in them.
const RETRIES_TOLD: u32 = 10;

pub(super) struct Display {
    screen: Screen,
    provider: Provider,
    began: Instant,
    last_logged: Instant,
    was_idle: bool,
    retries: u32,
    late: u32,
    warnings: WhileRunning,
}

/// Writes lines above the bar.
#[derive(Clone)]
pub(super) struct Screen {
    bar: ProgressBar,
    quiet: bool,
}

impl Screen {
    pub(super) fn say(&self, message: impl fmt::Display) {
        if !self.quiet {
            self.bar.suspend(|| console::say(message));
        }
    }

    fn warn(&self, message: impl fmt::Display) {
        self.bar.suspend(|| console::warn(message));
    }
}

impl Display {
    pub(super) fn new(provider: Provider, quiet: bool) -> Self {
        let bar = if quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
        let style = ProgressStyle::with_template("{bar:20} {wide_msg}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
        Self {
            screen: Screen { bar, quiet },
            provider,
            began: Instant::now(),
            last_logged: Instant::now(),
            was_idle: false,
            retries: 0,
            late: 0,
            warnings: WhileRunning::default(),
        }
    }

    pub(super) fn screen(&self) -> Screen {
        self.screen.clone()
    }

    pub(super) fn show(&mut self, event: &Event<'_>) {
        let provider = if self.provider.is_api() { self.provider.name() } else { "the network" };
        let name = |host: Option<&str>| host.unwrap_or(provider).to_owned();
        match *event {
            Event::Progress(ref progress) => self.progress(progress),
            Event::Loaded(loaded) => {
                self.screen.bar.suspend(|| super::opening::input(loaded, self.screen.quiet));
            }
            Event::Rereading(rereading) => self.rereading(rereading),
            Event::Retry(host, failed) => {
                let earlier = self.retries;
                self.retries = earlier.saturating_add(1);
                let wait = show::duration(failed.wait.unwrap_or_default());
                if earlier < RETRIES_TOLD {
                    self.screen.say(format_args!("{host}: {}; retrying in {wait}", failed.verdict));
                } else if earlier == RETRIES_TOLD {
                    self.screen.say("Further retries are counted, not shown.");
                }
            }
            Event::Late(host) => {
                self.late = self.late.saturating_add(1);
                if self.late == 1 {
                    self.screen.say(format_args!(
                        "{host}: a try is late. It may be paid for, so it is listened to until \
                         the API's own limit; --set keep_late=false would abandon it."
                    ));
                }
            }
            Event::Parked(host) => self.screen.say(format_args!(
                "{} keeps failing, so it is parked, and probed now and then.",
                name(host)
            )),
            Event::GaveUp(host) => self.screen.say(format_args!(
                "Patience with {} has run out; what waits for it is set aside, unsent.",
                name(host)
            )),
            Event::DomainRefused(host, verdict) => {
                self.screen
                    .say(format_args!("{host}: {verdict}. Its other URLs are set aside, unsent."));
            }
            Event::StoreBack => self.screen.say("The ledger or the fleet's server is back."),
            _ => {}
        }
        self.warnings.warning(event).into_iter().for_each(|warning| self.screen.warn(warning));
    }

    fn rereading(&mut self, rereading: Rereading) {
        let Rereading { pages, read, lost, .. } = rereading;
        if !rereading.is_over() {
            let (done, all) = (show::number(read + lost), show::number(pages));
            let line = format!("{done}/{all} pages on disk read again, for the new fields");
            return self.draw(read + lost, pages, line, false);
        }
        self.began = Instant::now();
        if read > 0 {
            let read = show::count(read, "page on disk was", "pages on disk were");
            self.screen
                .say(format_args!("note: the fields have changed, so {read} read again, free."));
        }
    }

    fn progress(&mut self, progress: &Progress<'_>) {
        let Progress { pages, set_aside, left, in_flight, outlook, .. } = *progress;
        let (ended, total) = (pages + set_aside, pages + set_aside + left);
        let is_stuck = |wait: &Wait| wait.seconds_so_far >= 1 || wait.seconds_left.is_none();
        let is_idle = in_flight == 0 && outlook.waiting_for.iter().any(is_stuck);
        let line = line(progress, self.provider, self.late, self.began.elapsed());
        self.draw(ended, total, line, is_idle);
    }

    fn draw(&mut self, ended: u64, total: u64, line: String, is_idle: bool) {
        let bar = &self.screen.bar;
        if !bar.is_hidden() {
            bar.set_length(total);
            bar.set_position(ended);
            bar.set_message(line);
        } else if is_idle && !self.was_idle || self.last_logged.elapsed() >= LOG_EVERY {
            (self.last_logged, self.was_idle) = (Instant::now(), is_idle);
            self.screen.say(line);
        }
    }
}

/// How a run stands, in one line. `late` is how many of its tries have passed their timeout.
pub fn line(progress: &Progress<'_>, provider: Provider, late: u32, elapsed: Duration) -> String {
    let Progress { pages, set_aside, left, tally, outlook, .. } = *progress;
    let (ended, total) = (pages + set_aside, pages + set_aside + left);
    let mut parts = vec![format!("{}/{} pages", show::number(pages), show::number(total))];
    parts.extend(outlook.seconds_left.map(|left| format!("{} left", waits::seconds(left))));
    // Early, so that a narrow terminal does not cut it off.
    parts.extend(waits::longest(outlook, provider.name()));
    if set_aside > 0 {
        parts.push(format!("{} set aside", show::number(set_aside)));
    }
    if late > 0 {
        parts.push(format!("{} late", show::number(late.into())));
    }
    parts.push(match provider.is_api() || tally.credits > 0 {
        true => show::credits(Cost::new(tally.credits, tally.credits_uncertain, 0)),
        false => show::bytes(tally.bytes),
    });
    parts.extend(tally.cost.map(|cost| format!("cost {cost}")));
    parts.extend(tally.cost_per_page().map(|cost| format!("{cost} a page")));
    parts.push(format!("{:.1}/s", ended as f64 / elapsed.as_secs_f64()));
    parts.join(", ")
}
