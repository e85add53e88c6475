//! A page as a row.

use std::time::Duration;

use http::header::SET_COOKIE;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use retrywise_core::{Cost, Identity, Money, Page, Stored, Time};
use rusqlite::{Connection, OptionalExtension, Row, params};
use xxhash_rust::xxh3::Xxh3;

use super::Cause;
use super::bodies::{Bodies, LARGEST_IN_A_ROW};

/// About what a row and its index entries take, besides the headers and the body.
const OVERHEAD: usize = 128;

/// The last header line of a page that came with cookies, in their place.
const SET_COOKIES: &[u8] = b"set-cookie:\n";

pub(crate) const SELECT: &str = "SELECT fetched, checksum, status, fell_back, credits, \
    credits_uncertain, bytes, cost, final_url, headers, body, file FROM pages WHERE key = ?";

/// A page that is ready to be written.
pub(crate) struct Record<'a> {
    key: Identity,
    stored: &'a Stored,
    headers: Vec<u8>,
}

impl<'a> Record<'a> {
    pub(crate) fn new(key: Identity, stored: &'a Stored) -> Self {
        let lines = stored.page.headers.iter();
        let lines = lines
            .flat_map(|(name, value)| [name.as_str().as_bytes(), b":", value.as_bytes(), b"\n"]);
        let mark = stored.set_cookies.then_some(SET_COOKIES);
        Self { key, stored, headers: lines.chain(mark).flatten().copied().collect() }
    }

    pub(crate) fn size(&self) -> u64 {
        (OVERHEAD + self.headers.len() + self.stored.page.body.len()) as u64
    }

    /// Replaces any page that has the same key.
    pub(super) fn insert(&self, db: &Connection, bodies: &Bodies) -> Result<(), Cause> {
        let Stored { page, fetched_at, fell_back, cost, money, .. } = self.stored;
        // REPLACE would not fire the trigger that keeps the totals.
        let mut delete = db.prepare_cached("DELETE FROM pages WHERE key = ? RETURNING file")?;
        let old_file = delete.query_row([self.key.0], |row| row.get(0)).optional()?.flatten();
        let (file, body_in_row) = if page.body.len() > LARGEST_IN_A_ROW {
            (Some(next_file(db)?), &[][..])
        } else {
            (None, &page.body[..])
        };
        let values = params![
            self.key.0,
            micros(*fetched_at),
            self.size(),
            checksum(self.key, self.stored, &self.headers),
            page.status.as_u16(),
            fell_back,
            integer(cost.credits),
            integer(cost.credits_uncertain),
            integer(cost.bytes),
            money.map(Money::exact),
            page.final_url,
            self.headers,
            body_in_row,
            file,
        ];
        db.prepare_cached("INSERT INTO pages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?
            .execute(values)?;
        if let Some(file) = file {
            bodies.write(file, &page.body).map_err(Cause::Body)?;
        }
        if let Some(old_file) = old_file {
            bodies.remove(old_file);
        }
        Ok(())
    }
}

fn next_file(db: &Connection) -> rusqlite::Result<i64> {
    db.prepare_cached("UPDATE totals SET files = files + 1")?.execute([])?;
    db.prepare_cached("SELECT files FROM totals")?.query_row([], |row| row.get(0))
}

/// The page in a row of [`SELECT`], unless it is damaged.
pub(super) fn read(key: Identity, row: &Row<'_>, bodies: &Bodies) -> Option<Stored> {
    let count = |column| row.get::<_, u64>(column).ok();
    let text = |column| row.get::<_, Option<String>>(column).ok();
    let headers = row.get_ref("headers").ok()?.as_blob().ok()?;
    let mut parsed = parse_headers(headers)?;
    let body = match row.get("file").ok()? {
        Some(file) => bodies.read(file).ok()?,
        None => row.get("body").ok()?,
    };
    let stored = Stored {
        set_cookies: parsed.remove(SET_COOKIE).is_some(),
        page: Page {
            status: StatusCode::from_u16(row.get("status").ok()?).ok()?,
            headers: parsed,
            body: body.into(),
            final_url: text("final_url")?,
        },
        fetched_at: time(count("fetched")?),
        fell_back: row.get("fell_back").ok()?,
        cost: Cost::new(count("credits")?, count("credits_uncertain")?, count("bytes")?),
        money: text("cost")?.and_then(|amount| amount.parse().ok()),
        fields: None,
        links: None,
        missing: None,
    };
    (row.get::<_, i64>("checksum").ok()? == checksum(key, &stored, headers)).then_some(stored)
}

fn parse_headers(lines: &[u8]) -> Option<HeaderMap> {
    let mut headers = HeaderMap::new();
    for line in lines.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
        let (name, value) = line.split_at(line.iter().position(|&byte| byte == b':')?);
        let (name, value) = (HeaderName::from_bytes(name), HeaderValue::from_bytes(&value[1..]));
        headers.try_append(name.ok()?, value.ok()?).ok()?;
    }
    Some(headers)
}

/// SQLite checks its own structure, but not what a row holds.
fn checksum(key: Identity, stored: &Stored, headers: &[u8]) -> i64 {
    let Page { status, body, final_url, .. } = &stored.page;
    let parts: [&[u8]; 7] = [
        &key.0,
        &micros(stored.fetched_at).to_le_bytes(),
        status.as_str().as_bytes(),
        &[stored.fell_back.into()],
        final_url.as_deref().unwrap_or_default().as_bytes(),
        headers,
        body,
    ];
    let mut hasher = Xxh3::new();
    parts.into_iter().for_each(|part| hasher.update(part));
    hasher.digest() as i64
}

pub(crate) fn micros(time: Time) -> i64 {
    time.since(Time::default()).as_micros().try_into().unwrap_or(i64::MAX)
}

pub(crate) fn time(micros: u64) -> Time {
    Time::at(Duration::from_micros(micros))
}

/// SQLite's integers are signed.
pub(crate) fn integer(count: u64) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
