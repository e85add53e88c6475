//! A page as a row.

use std::time::Duration;

use http::header::SET_COOKIE;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use retrywise_core::{Cost, Identity, Money, Page, Stored, Time};
use rusqlite::{Connection, Row, params};
use xxhash_rust::xxh3::Xxh3;

/// About what a row and its index entries take, besides the headers and the body.
const OVERHEAD: usize = 128;

/// The last header line of a page that came with cookies, in their place.
const SET_COOKIES: &[u8] = b"set-cookie:\n";

pub(crate) const SELECT: &str = "SELECT fetched, checksum, status, fell_back, credits, \
    credits_uncertain, bytes, cost, final_url, headers, body FROM pages WHERE key = ?";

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

    pub(crate) fn insert(&self, db: &Connection) -> rusqlite::Result<()> {
        let Stored { page, fetched_at, fell_back, cost, money, .. } = self.stored;
        // REPLACE would not fire the trigger that keeps the totals.
        db.prepare_cached("DELETE FROM pages WHERE key = ?")?.execute([self.key.0])?;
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
            &page.body[..],
        ];
        db.prepare_cached("INSERT INTO pages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?
            .execute(values)
            .map(drop)
    }
}

/// The page in a row of [`SELECT`], unless it is damaged.
pub(crate) fn read(key: Identity, row: &Row<'_>) -> Option<Stored> {
    let count = |column| row.get::<_, u64>(column).ok();
    let text = |column| row.get::<_, Option<String>>(column).ok();
    let headers = row.get_ref("headers").ok()?.as_blob().ok()?;
    let mut parsed = parse_headers(headers)?;
    let stored = Stored {
        set_cookies: parsed.remove(SET_COOKIE).is_some(),
        page: Page {
            status: StatusCode::from_u16(row.get("status").ok()?).ok()?,
            headers: parsed,
            body: row.get::<_, Vec<u8>>("body").ok()?.into(),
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
