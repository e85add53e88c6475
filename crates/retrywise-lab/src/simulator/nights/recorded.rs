//! A history of real changes, read from CSV.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64;

use super::history::{History, MAX_PAGES, Page};
use crate::simulator::SetupError;

const MAX_ROWS: usize = 5_000_000;

/// Why a history cannot be replayed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum HistoryError {
    /// The file cannot be read, or is not CSV.
    #[error(transparent)]
    Csv(#[from] csv::Error),
    /// The header lacks a column.
    #[error(
        "it has no `{0}` column; a history has `url` and `at` in its first line, between commas, as `export --changes` writes"
    )]
    Column(&'static str),
    /// A row's time cannot be read.
    #[error("line {0}: `at` must be a date or a time, such as 2026-01-31 or 2026-01-31T02:00:00Z")]
    Time(u64),
    /// There is no night to replay.
    #[error("it must have rows of at least two days")]
    TooShort,
    /// There are too many rows or URLs.
    #[error("it may have at most {MAX_ROWS} rows and {MAX_PAGES} URLs; take a sample of its URLs")]
    TooLong,
    /// There are too many nights.
    #[error(transparent)]
    Size(#[from] SetupError),
}

#[derive(Deserialize)]
struct Row {
    url: String,
    at: String,
    version: Option<String>,
    credits: Option<u32>,
}

/// The rows of one URL.
struct Sightings {
    page: Page,
    /// For each day that has a row, what the page showed at its end.
    days: BTreeMap<Date, Shown>,
}

#[derive(PartialEq, Eq, Hash)]
enum Shown {
    Version(u64),
    /// Something that it showed on no other day.
    NewOn(Date),
}

impl History {
    /// Reads rows with `url` and `at`, in any order. A URL's first day is when it joins the table, and
    /// each later one is a change. Days are those of UTC. With a `version` column a page can return to
    /// what it was, and `credits` is the price of its fetch.
    pub fn from_csv(csv: impl Read) -> Result<Self, HistoryError> {
        let mut pages = read(csv)?;
        let days = || pages.iter().flat_map(|sightings| sightings.days.keys().copied());
        let span = days().min().zip(days().max()).filter(|(first, last)| first < last);
        let (first, last) = span.ok_or(HistoryError::TooShort)?;
        let night = |day: Date| (day - first).get_days().unsigned_abs();

        let mut history = Self::empty(pages.len() as u32, night(last))?;
        for Sightings { page, days } in &mut pages {
            page.first_night = days.keys().next().map_or(0, |&day| night(day));
        }
        pages.sort_by_key(|sightings| sightings.page.first_night);
        for Sightings { page, days } in pages {
            history.add(page, days.into_iter().map(|(day, shown)| (night(day), shown)));
        }
        Ok(history)
    }
}

/// The URLs in the order of their first rows.
fn read(csv: impl Read) -> Result<Vec<Sightings>, HistoryError> {
    let mut reader = csv::ReaderBuilder::new().trim(csv::Trim::All).from_reader(csv);
    let header = reader.headers()?.clone();
    let is_absent = |name: &&str| !header.iter().any(|column| column == *name);
    if let Some(name) = ["url", "at"].into_iter().find(is_absent) {
        return Err(HistoryError::Column(name));
    }
    let (mut pages, mut places) = (Vec::new(), HashMap::new());
    for (count, record) in reader.records().enumerate() {
        let record = record?;
        let Row { url, at, version, credits } = record.deserialize(Some(&header))?;
        let line = record.position().map_or(0, csv::Position::line);
        let day = day_of(&at).ok_or(HistoryError::Time(line))?;
        let place = *places.entry(url).or_insert_with_key(|url| {
            pages.push(Sightings { page: Page::new(url.clone()), days: BTreeMap::new() });
            pages.len() - 1
        });
        if count >= MAX_ROWS || place >= MAX_PAGES as usize {
            return Err(HistoryError::TooLong);
        }
        let Sightings { page, days } = &mut pages[place];
        page.credits = credits.map_or(page.credits, |credits| credits.max(1).into());
        let version = version.map(|version| Shown::Version(xxh3_64(version.as_bytes())));
        days.insert(day, version.unwrap_or(Shown::NewOn(day)));
    }
    Ok(pages)
}

fn day_of(text: &str) -> Option<Date> {
    let in_utc = text.parse::<Timestamp>().map(|time| TimeZone::UTC.to_datetime(time).date());
    in_utc.or_else(|_| text.parse()).ok()
}
