//! Which requests are due again.

use std::fs::File;
use std::path::Path;

use retrywise_core::Rules;
use rusqlite::{Connection, OptionalExtension, params};

use crate::store::loader::Seen;
use crate::store::now_millis;
use crate::store::sitemaps::begins_as_a_sitemap;

/// What makes a request due in this run.
pub(crate) struct Due<'a> {
    pub(crate) db: &'a Connection,
    pub(crate) folder: &'a Path,
    pub(crate) rules: &'a Rules,
    /// A refresh that failed with any of these states, reasons, codes or statuses is due at once.
    pub(crate) resend: &'a [String],
}

impl Due<'_> {
    /// Makes pending those of the input's pages that are due, and counts them.
    pub(crate) fn begin_pages(&self, input: &Seen) -> rusqlite::Result<u64> {
        let may_have_any = self.rules.has_a_max_age() || !self.resend.is_empty();
        let ids = input.iter().take_while(|_| may_have_any);
        ids.map(|id| self.begin(id, false).map(u64::from)).sum()
    }

    /// Makes a page's or a sitemap's request pending if it is due, and says whether it was.
    pub(crate) fn begin(&self, id: i64, is_sitemap: bool) -> rusqlite::Result<bool> {
        // After a try that may have been paid for, age counts from that try. A sitemap that was
        // never had, or a page that new checks have rejected, must not be given up for good.
        let mut select = self.db.prepare_cached(
            "SELECT host, file, size, refresh_failure, coalesce(CASE
                 WHEN state = 'exhausted' THEN 0
                 WHEN state != 'done' OR refresh_failure ->> 'state' != 'exhausted' THEN ended
                 ELSE fetched END, 0), reason IS 'bad_page'
             FROM requests JOIN lanes ON lanes.id = lane
             WHERE requests.id = ? AND is_sitemap = ? AND (state = 'done'
                 OR state IN ('rejected', 'exhausted', 'uncertain') AND (is_sitemap OR was_done))",
        )?;
        let found = select.query_row(params![id, is_sitemap], Candidate::from_row).optional()?;
        let Some(candidate) = found else { return Ok(false) };
        let max_age = self.rules.max_age(&candidate.host);
        let max_age = max_age.map(|it| i64::try_from(it.as_millis()).unwrap_or(i64::MAX));
        let too_old_before = max_age.map_or(0, |it| now_millis().saturating_sub(it));
        let is_due = candidate.since < too_old_before
            || is_sitemap && self.is_no_sitemap(&candidate)
            || self.names(candidate.failure.as_deref())?;
        if !is_due {
            return Ok(false);
        }
        if let Some(file) = &candidate.file {
            let found = self.folder.join(file).metadata();
            let is_intact = found.is_ok_and(|it| Some(it.len()) == candidate.size);
            super::remember_the_page(self.db, id, is_intact)?;
        }
        // A route's answer may be another by now.
        let expire = "UPDATE charges SET bought = NULL WHERE request = ? AND bought < ?";
        self.db.prepare_cached(expire)?.execute([id, too_old_before])?;
        let mut update = self.db.prepare_cached(
            "UPDATE requests SET state = 'pending', passes = 0, reached = 0, reason = NULL,
                 status = NULL, code = NULL, file = NULL, recent_tries = 0,
                 stale_since = coalesce(ended, 1) WHERE id = ?",
        )?;
        update.execute([id]).map(|_| true)
    }

    /// Whether a sitemap's answer was something else, such as a maintenance page. All of its pages
    /// hang on it, so each run asks again.
    fn is_no_sitemap(&self, sitemap: &Candidate) -> bool {
        let file = sitemap.file.as_ref().and_then(|file| File::open(self.folder.join(file)).ok());
        let is_junk = sitemap.is_a_bad_page || file.is_some_and(|file| !begins_as_a_sitemap(file));
        is_junk && !self.rules.is_offline()
    }

    fn names(&self, failure: Option<&str>) -> rusqlite::Result<bool> {
        let select = "SELECT 1 FROM json_each(?) WHERE CAST(value AS TEXT) = ?";
        for word in self.resend.iter().filter(|_| failure.is_some()) {
            if self.db.prepare_cached(select)?.exists(params![failure, word.trim()])? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

struct Candidate {
    host: String,
    file: Option<String>,
    size: Option<u64>,
    failure: Option<String>,
    /// When its age counts from.
    since: i64,
    is_a_bad_page: bool,
}

impl Candidate {
    fn from_row(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        let (host, file, size, failure, since, is_a_bad_page) = row.try_into()?;
        Ok(Self { host, file, size, failure, since, is_a_bad_page })
    }
}
