//! Keeps a ledger from growing without bound.

use std::time::Duration;

use retrywise_core::Time;
use rusqlite::Connection;

use super::seconds;

const HOUR: u64 = 3600;
/// An account that has spent nothing may be a key that someone made up.
const KEEP_IDLE_ACCOUNTS: u64 = 6 * HOUR;
const KEEP_IDLE_HOSTS: u64 = 90 * 24 * HOUR;
const MOST_HOSTS: u64 = 100_000;
/// A day keeps its own rows for at least this many days, which is more than any two months,
const DAYS_APART: u64 = 70;
/// and a host for this many.
const HOSTS_APART: u64 = 740;

/// Tidies at most once an hour, among all processes. Returns when to ask again.
pub(super) fn if_due(db: &Connection, now: Time) -> rusqlite::Result<Time> {
    let tidied: u64 = db.query_row("SELECT tidied FROM upkeep", [], |row| row.get(0))?;
    if seconds(now).abs_diff(tidied) >= HOUR {
        tidy(db, now)?;
    }
    Ok(now + Duration::from_secs(HOUR))
}

fn tidy(db: &Connection, now: Time) -> rusqlite::Result<()> {
    let month_of =
        |day: &str| format!("unixepoch({day} * 86400, 'unixepoch', 'start of month') / 86400");
    let month_ago = |days| month_of(&now.day().saturating_sub(days).to_string());
    let (month, by_month, all_hosts) =
        (month_of("day"), month_ago(DAYS_APART), month_ago(HOSTS_APART));
    let now = seconds(now);
    db.execute_batch(&format!(
        "DELETE FROM accounts WHERE NOT has_spent AND written < {now} - {KEEP_IDLE_ACCOUNTS};
         DELETE FROM hosts WHERE written < {now} - {KEEP_IDLE_HOSTS};
         DELETE FROM hosts WHERE rowid IN (
             SELECT rowid FROM hosts ORDER BY written DESC LIMIT -1 OFFSET {MOST_HOSTS});
         DELETE FROM bill WHERE tries = 0 AND credits + credits_uncertain + bytes = 0;
         CREATE TEMP TABLE old AS SELECT * FROM bill
             WHERE day < {by_month} AND (day != {month} OR day < {all_hosts} AND host != '');
         DELETE FROM bill WHERE day < {by_month} AND (day != {month} OR day < {all_hosts} AND host != '');
         INSERT INTO bill
             SELECT {month}, tag, account, iif(day < {all_hosts}, '', host), route, job, per_1000, per_gb,
                 tries, credits, credits_uncertain, bytes
             FROM old WHERE true
             ON CONFLICT DO UPDATE SET tries = tries + excluded.tries, credits = credits + excluded.credits,
                 credits_uncertain = credits_uncertain + excluded.credits_uncertain,
                 bytes = bytes + excluded.bytes;
         DROP TABLE old;
         UPDATE upkeep SET tidied = {now}, summed_until = max(summed_until, {by_month})"
    ))
}
