//! Tells a bad stretch of a list from a host, or a whole job, that has turned bad.
//!
//! A whole host does not turn at once. After a streak of bad pages, a few of its other URLs are
//! fetched at random, as spot checks. Only if those are bad too does the host count as blocked,
//! down or redesigned.

use hashbrown::HashMap;

use crate::fetch::Fetch;
use crate::profile::HostKey;
use crate::types::{Reason, Time, Verdict};

/// This many bad pages in a row start spot checks.
const STREAK: u32 = 10;
/// At least this many spot checks must be bad before the run stops buying from a host.
const SPOT_CHECKS: u32 = 8;
/// This many spot checks try dearer routes whatever has been learned, since the site may have begun
/// to need a browser.
const CLIMBING_SPOT_CHECKS: u32 = 2;
/// This many of a host's bad pages try dearer routes, whatever has been learned, when the user
/// resends them.
const CLIMBING_RESENDS: u8 = 3;
/// Bad pages from this many hosts in a row stop a run that has had no good page.
const HOSTS: u32 = 10;
/// Bad pages from this many hosts in a row stop a run that has had a good page.
const HOSTS_AFTER_A_PAGE: u32 = 50;
/// Where bad pages are common, a streak counts only if its probability by chance is below this.
const CHANCE: f64 = 1e-4;
/// A streak of this length counts however common bad pages are.
const LONGEST: u32 = 200;

/// What an earlier run got for a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Past {
    /// Nothing that bears on this run.
    #[default]
    Nothing,
    /// A good page. If the page is now missing, the host may be broken.
    Page,
    /// A bad page. A second bad page for this URL says nothing about a host that has given good
    /// pages.
    BadPage,
    /// A bad page that the user has asked to resend. A host's first few resends try dearer routes
    /// whatever has been learned, in case the earlier result was bad luck.
    Resent,
}

/// What a host's latest answers say about it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum HostStanding {
    /// The host's requests go in their usual order.
    #[default]
    Sound,
    /// The host's requests go one at a time, drawn at random, as spot checks.
    Suspect,
    /// Nothing more is bought from the host in this run.
    Turned,
}

/// The answers of one host, or of a whole job.
#[derive(Clone, Copy, Debug, Default)]
struct Answers {
    /// There has been a good page, in this run or an earlier one.
    has_pages: bool,
    /// This run's good pages.
    good: u32,
    /// This run's bad pages, not counting the present streak.
    bad: u32,
    /// The bad pages since the last good page.
    streak: u32,
    /// When the fetch of the last good page began. Streaks are ordered by when fetches began,
    /// because a bad page takes longer to end: it may climb or wait.
    last_good: Time,
}

impl Answers {
    fn add_good(&mut self, began: Time) {
        self.bad = self.bad.saturating_add(std::mem::take(&mut self.streak));
        (self.has_pages, self.good) = (true, self.good.saturating_add(1));
        self.last_good = self.last_good.max(began);
    }

    /// Counts a bad page, and returns whether it continues the streak.
    fn add_bad(&mut self, began: Time) -> bool {
        let is_in_a_row = began >= self.last_good;
        let count = if is_in_a_row { &mut self.streak } else { &mut self.bad };
        *count = count.saturating_add(1);
        is_in_a_row
    }

    /// How many bad answers in a row are too many to be chance here, and at least `least`.
    fn too_many(&self, least: u32) -> u32 {
        let share = f64::from(self.bad) / (f64::from(self.bad) + f64::from(self.good.max(1)));
        (CHANCE.log(share).ceil() as u32).clamp(least, LONGEST)
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct HostAnswers {
    answers: Answers,
    bad_spot_checks: u32,
    resends: u8,
    /// A hash of the title of the host's last bad page.
    last_title: Option<u32>,
    /// The job's count of good pages when this host last added to the job's streak.
    in_streak_after: Option<u32>,
}

impl HostAnswers {
    /// Whether a bad page may be the whole host's doing. A block or an outage gives every URL the
    /// same page, where each sold-out product has its own.
    fn may_have_turned_to(&mut self, page: &Verdict, past: Past) -> bool {
        let earlier_title = std::mem::replace(&mut self.last_title, page.shape.title);
        let has_its_own_title = !page.is_known_bad_page()
            && page.shape.product.is_none()
            && earlier_title.zip(page.shape.title).is_some_and(|(earlier, own)| earlier != own);
        let url_is_to_blame = page.shape.is_sold_out()
            || has_its_own_title && self.answers.good > 0
            || matches!(past, Past::BadPage | Past::Resent) && self.answers.has_pages;
        !url_is_to_blame
    }

    fn standing(&self) -> HostStanding {
        if self.bad_spot_checks >= self.answers.too_many(SPOT_CHECKS) {
            HostStanding::Turned
        } else if self.answers.streak >= STREAK {
            HostStanding::Suspect
        } else {
            HostStanding::Sound
        }
    }
}

/// The streaks of one run.
#[derive(Clone, Debug)]
pub(super) struct Streaks {
    job: Answers,
    /// The hosts in the job's streak.
    bad_hosts: u32,
    hosts: HashMap<HostKey, HostAnswers>,
    most_hosts: usize,
}

impl Streaks {
    pub(super) fn new(most_hosts: usize) -> Self {
        Self { job: Answers::default(), bad_hosts: 0, hosts: HashMap::new(), most_hosts }
    }

    pub(super) fn gave_a_page(&mut self, host: HostKey) {
        self.host(host).answers.has_pages = true;
    }

    /// How many pages a host has given in this run. None if it has never given one.
    pub(super) fn pages_of(&self, host: HostKey) -> Option<u32> {
        let answers = self.hosts.get(&host)?.answers;
        answers.has_pages.then_some(answers.good)
    }

    /// Whether to believe the host's "page is missing" answers. A suspect host is believed only if
    /// it has given a page and has no URL left to check.
    pub(super) fn vouches_for(&self, host: HostKey, is_cut_short: bool) -> bool {
        self.hosts.get(&host).is_none_or(|host| match host.standing() {
            HostStanding::Sound => true,
            HostStanding::Suspect => host.answers.good > 0 && !is_cut_short,
            HostStanding::Turned => false,
        })
    }

    pub(super) fn spot_check_climbs(&self, host: HostKey) -> bool {
        self.hosts.get(&host).is_some_and(|host| host.bad_spot_checks < CLIMBING_SPOT_CHECKS)
    }

    /// Counts a resent bad page, and returns whether it is among the host's first, which must
    /// climb.
    pub(super) fn count_resend(&mut self, host: HostKey) -> bool {
        let host = self.host(host);
        host.resends = host.resends.saturating_add(1);
        host.resends <= CLIMBING_RESENDS
    }

    pub(super) fn has_the_job_turned(&self) -> bool {
        let least = if self.job.good == 0 { HOSTS } else { HOSTS_AFTER_A_PAGE };
        self.bad_hosts >= self.job.too_many(least)
    }

    /// Counts a fetch that has ended, and returns its host's standing.
    pub(super) fn add(&mut self, fetch: &Fetch, past: Past) -> HostStanding {
        let (call, mut job) = (fetch.call(), self.job);
        let host = self.host(call.host());
        // A page from the cache took no try, but does break a streak in the list.
        let hit = (call.reason() == Some(Reason::Success)).then_some(host.answers.last_good);
        let (Some(began), Some(reason)) = (fetch.began().or(hit), call.reason()) else {
            return host.standing();
        };
        let mut verdicts = fetch.tries().map(|each| &each.verdict);
        let telling =
            verdicts.rfind(|verdict| verdict.is_missing() || verdict.is_a_paid_bad_page());
        let is_answered = matches!(reason, Reason::BadPage | Reason::Permanent);
        let is_bad = telling.filter(|_| is_answered).is_some_and(|page| {
            if page.is_missing() { past == Past::Page } else { host.may_have_turned_to(page, past) }
        });
        let mut is_another_bad_host = false;
        if reason == Reason::Success {
            host.answers.add_good(began);
            job.add_good(began);
            host.bad_spot_checks = 0;
        } else if is_bad {
            host.answers.add_bad(began);
            host.bad_spot_checks += u32::from(call.options.is_a_spot_check);
            // One new URL says little of a host whose other pages are good.
            let speaks_of_the_host = past == Past::Page || !host.answers.has_pages;
            is_another_bad_host = job.add_bad(began)
                && speaks_of_the_host
                && host.in_streak_after.replace(job.good) != Some(job.good);
        } else if is_answered && call.options.is_a_spot_check {
            // This check shows nothing, but shorten the streak so that the spot checks end some
            // time.
            host.answers.streak = host.answers.streak.saturating_sub(1);
        }
        let standing = host.standing();
        let earlier_bad_hosts = if reason == Reason::Success { 0 } else { self.bad_hosts };
        (self.job, self.bad_hosts) = (job, earlier_bad_hosts + u32::from(is_another_bad_host));
        standing
    }

    fn host(&mut self, host: HostKey) -> &mut HostAnswers {
        if self.hosts.len() >= self.most_hosts && !self.hosts.contains_key(&host) {
            self.hosts.clear();
        }
        self.hosts.entry(host).or_default()
    }
}
