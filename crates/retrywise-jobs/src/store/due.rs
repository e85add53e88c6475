//! Which of the requests that the input names are to be fetched in this run.

use std::fs::File;

use retrywise_core::refresh::CURRENT_FOR;
use retrywise_core::{Failure, Reason, Rules};
use rusqlite::Connection;

use super::pages::PageRow;
use super::sitemaps::begins_as_a_sitemap;
use super::{Setup, now_millis};
use crate::error::Error;
use crate::state::State;

/// The word with which `--resend` selects the pages whose files are gone.
const LOST: &str = "lost";

/// A request that is to be fetched. It is small, as there may be millions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Due {
    pub(crate) id: i64,
    /// The sort key of a refresh: the time that its age counts from, or its position in a wave.
    pub(crate) since: i64,
    pub(crate) lane: u32,
    /// The expected cost: that of the request's last page, or else the most that a try can cost.
    pub(crate) credits: u32,
    pub(crate) bytes: u32,
    pub(crate) is_sitemap: bool,
    pub(crate) is_a_refresh: bool,
}

/// A request that the input has named.
pub(super) struct Named {
    pub(super) id: i64,
    pub(super) lane: u32,
    /// The least and the most credits that a try can cost on this host and price tier.
    pub(super) price: (u64, u64),
    pub(super) is_sitemap: bool,
    /// The request has ended, and `Job::next` has not yet delivered its row.
    pub(super) is_undelivered: bool,
    is_robots: bool,
    host: String,
    is_listed: bool,
    state: State,
    reason: Option<String>,
    status: Option<u16>,
    code: Option<String>,
    ended: Option<i64>,
    page: Option<i64>,
}

impl Named {
    /// Reads the request, and notes that this run's input has it.
    pub(super) fn read(db: &Connection, id: i64) -> rusqlite::Result<Self> {
        let mut select = db.prepare_cached(
            "SELECT lane, least, most, is_sitemap, host, is_listed, state, reason, status, code,
                 ended, page, is_robots, NOT is_sitemap AND handed IS NOT coalesce(ended, 0)
             FROM requests JOIN lanes ON lanes.id = lane WHERE requests.id = ?",
        )?;
        let named = select.query_row([id], |row| {
            Ok(Self {
                id,
                lane: row.get(0)?,
                price: (row.get(1)?, row.get(2)?),
                is_sitemap: row.get(3)?,
                host: row.get(4)?,
                is_listed: row.get(5)?,
                state: row.get(6)?,
                reason: row.get(7)?,
                status: row.get(8)?,
                code: row.get(9)?,
                ended: row.get(10)?,
                page: row.get(11)?,
                is_robots: row.get(12)?,
                is_undelivered: row.get(13)?,
            })
        })?;
        if !named.is_listed {
            db.prepare_cached("UPDATE requests SET is_listed = 1 WHERE id = ?")?.execute([id])?;
        }
        Ok(named)
    }

    /// The work due for this request, if any. A pageless request that `--resend` selects is set to
    /// pending in the store, so that it is still due if this run stops.
    pub(super) fn due(&self, db: &Connection, setup: &Setup) -> rusqlite::Result<Option<Due>> {
        let (rules, words) = (&setup.rules, &setup.plan.resend);
        if self.state == State::Pending {
            return Ok(Some(self.as_new()));
        }
        let is_kept_fresh = setup.buys_freshness();
        if is_kept_fresh && self.state == State::Exhausted && self.page.is_none() {
            return self.as_a_refresh(db, 0).map(Some);
        }
        if words.is_empty() && !rules.has_a_max_age() && !self.is_sitemap {
            return Ok(None);
        }
        let page = self.page.map(|page| PageRow::get(db, page)).transpose()?;
        let is_named = State::SET_ASIDE.contains(&self.state) && self.is_named_by(db, words)?;
        let wants_the_lost = words.iter().any(|word| word.trim() == LOST);
        if page.as_ref().map_or(is_named, |page| wants_the_lost && page.is_lost(&setup.folder)) {
            db.prepare_cached("UPDATE pages SET file = NULL WHERE id = ?")?.execute([self.page])?;
            let update = "UPDATE requests SET state = 'pending', reason = NULL, ended = NULL,
                              page = NULL WHERE id = ?";
            db.prepare_cached(update)?.execute([self.id])?;
            return Ok(Some(self.as_new()));
        }
        // A failure that may have been paid for is an answer too, and has an age of its own.
        let since = match self.state {
            State::Done | State::Exhausted => page.as_ref().map(|page| page.at),
            _ => self.ended,
        };
        let since = since.unwrap_or(0);
        // Use the absolute difference, since the system clock may have stepped back.
        let is_an_old_sitemap =
            self.is_sitemap && setup.began.abs_diff(since) >= CURRENT_FOR.as_millis() as u64;
        // A dry run cannot fetch a sitemap, and counts the pages of the old one.
        let is_due = !(self.is_sitemap && setup.is_a_dry_run)
            && (since < too_old_before(rules, &self.host, now_millis())
                || is_named
                || is_kept_fresh && is_an_old_sitemap
                || self.is_sitemap
                    && !self.is_robots
                    && !rules.is_offline()
                    && self.is_junk(page.as_ref(), setup));
        // Sort a request that keeps failing for free by its last failure, or it would always go
        // first.
        let since = self.ended.filter(|_| self.state == State::Exhausted).unwrap_or(since);
        is_due.then(|| self.as_a_refresh(db, since)).transpose()
    }

    pub(super) fn as_a_refresh(&self, db: &Connection, since: i64) -> rusqlite::Result<Due> {
        let mut select = db.prepare_cached(
            "SELECT coalesce(max(credits + credits_uncertain), ?), coalesce(max(bytes), 0)
             FROM tries WHERE id = (SELECT try FROM pages WHERE id = ?)",
        )?;
        let (credits, bytes) = select.query_row((self.price.0, self.page), |row| row.try_into())?;
        let (credits, bytes) = (saturate_u32(credits), saturate_u32(bytes));
        Ok(Due { since, credits, bytes, is_a_refresh: true, ..self.as_new() })
    }

    fn as_new(&self) -> Due {
        Due {
            id: self.id,
            since: 0,
            lane: self.lane,
            credits: saturate_u32(self.price.1),
            bytes: 0,
            is_sitemap: self.is_sitemap,
            is_a_refresh: false,
        }
    }

    /// Whether `--resend` selects this request. A missing page that was accepted as an answer is
    /// selected only by its own status or code.
    fn is_named_by(&self, db: &Connection, words: &[String]) -> rusqlite::Result<bool> {
        let has = |name: Option<&str>| words.iter().any(|word| Some(word.trim()) == name);
        let status = self.status.map(|status| status.to_string());
        if has(self.code.as_deref()) || has(status.as_deref()) {
            return Ok(true);
        }
        let mut is_excused =
            db.prepare_cached("SELECT 1 FROM listing WHERE id = ? AND is_excused")?;
        let by_kind = has(Some(self.state.name())) || has(self.reason.as_deref());
        Ok(by_kind && !is_excused.exists([self.id])?)
    }

    /// Whether a sitemap's answer was something else, such as a maintenance page. All the site's
    /// pages depend on the sitemap, so each run asks for it again.
    fn is_junk(&self, copy: Option<&PageRow>, setup: &Setup) -> bool {
        let open = |copy: &PageRow| File::open(setup.folder.join(&copy.file)).ok();
        self.reason.as_deref() == Some(Reason::BadPage.name())
            || copy.and_then(open).is_some_and(|file| !begins_as_a_sitemap(file))
    }
}

pub(super) fn saturate_u32(number: u64) -> u32 {
    number.try_into().unwrap_or(u32::MAX)
}

/// The time before which an answer from this host is too old. It is 0 with no `max_age`.
pub(super) fn too_old_before(rules: &Rules, host: &str, now: i64) -> i64 {
    let max_age = rules.max_age(host).map(|age| i64::try_from(age.as_millis()).unwrap_or(i64::MAX));
    max_age.map_or(0, |age| now.saturating_sub(age))
}

/// Refuses a word of `--resend` that is probably misspelt. A valid word that selects nothing is
/// accepted, since a daily command must not fail on a day with no such failures.
pub(super) fn check_words(db: &Connection, words: &[String]) -> Result<(), Error> {
    let mut was_seen = db.prepare("SELECT 1 FROM requests WHERE ? IN (code, reason)")?;
    for word in words.iter().map(|word| word.trim()) {
        let is_a_status_or_an_apis_code =
            word.contains(|letter: char| letter.is_ascii_digit() || letter == ':');
        let could_name_any = is_a_status_or_an_apis_code
            || word == LOST
            || State::SET_ASIDE.iter().any(|state| state.name() == word)
            || Reason::named(word).is_some()
            || Failure::named(word).is_some()
            || Rules::is_page_check(word);
        if word == Reason::Success.name() || !could_name_any && !was_seen.exists([word])? {
            return Err(Error::UnknownResend(word.to_owned()));
        }
    }
    Ok(())
}
