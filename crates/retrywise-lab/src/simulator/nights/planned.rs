//! Drives the core's planner as a job does, with one run a day on a virtual clock.

use std::time::Duration;

use retrywise_core::Time;
use retrywise_core::refresh::{HISTORY, Lastmod, Memory, Observation, Planner, Watched};

use super::history::{History, Page, Sitemap};
use super::table::{Table, Totals};

const DAY: Duration = Duration::from_secs(24 * 3600);

/// What a job would have stored of one page.
struct Past {
    last_seen: Time,
    changes: Vec<(Time, Time)>,
    has_lastmod_moved: bool,
}

/// Returns the totals, and the sum over the nights of the rows that the planner said were right.
pub(super) fn replay(history: &History, target: f64, max_credits: Option<u64>) -> (Totals, f64) {
    let (mut table, mut memory, mut said_right) = (Table::new(history), Memory::default(), 0.0);
    let mut pasts: Vec<_> = history.pages.iter().map(Past::new).collect();
    for night in 1..=history.nights() {
        let (now, spent_before) = (time_of(night), table.totals.credits);
        table.begin_night(night);
        table.totals.credits += history.sitemap_credits.min(max_credits.unwrap_or(u64::MAX));
        read_sitemaps(history, night, &mut pasts);

        let mut planner = Planner::new(target, memory, now, now);
        for (id, (page, past)) in (0..).zip(history.pages.iter().zip(&pasts).take(table.len())) {
            planner.add(&past.watched(id, page, now));
        }
        loop {
            let spent = table.totals.credits - spent_before;
            let wave =
                planner.next_wave(max_credits.map_or(f64::INFINITY, |cap| (cap - spent) as f64));
            if wave.is_empty() {
                break;
            }
            for id in wave {
                let has_changed = table.fetch(id as usize);
                pasts[id as usize].saw(has_changed, now);
                planner.saw(id, Observation::Fetched { has_changed });
            }
        }
        said_right += planner.freshness().share * table.len() as f64;
        memory = planner.memory(now);
        table.end_night();
    }
    (table.totals, said_right)
}

fn read_sitemaps(history: &History, night: u32, pasts: &mut [Past]) {
    let mut has_changed = vec![false; pasts.len()];
    for change in &history.changes[night as usize] {
        has_changed[change.page] = true;
    }
    for ((page, past), has_changed) in history.pages.iter().zip(pasts).zip(has_changed) {
        past.has_lastmod_moved |= page.sitemap.moves(night, has_changed);
    }
}

/// Night 0 lies well after the epoch, since the planner looks back from it.
fn time_of(night: u32) -> Time {
    Time::at(HISTORY + DAY * night)
}

impl Past {
    fn new(page: &Page) -> Self {
        Self { last_seen: time_of(page.first_night), changes: Vec::new(), has_lastmod_moved: false }
    }

    fn watched<'a>(&'a self, id: u32, page: &'a Page, now: Time) -> Watched<'a> {
        let too_old = self.changes.partition_point(|&(_, found)| now.since(found) > HISTORY);
        Watched {
            id,
            host: &page.host,
            url: &page.url,
            price: page.credits as f32,
            is_missing: false,
            first_seen: time_of(page.first_night),
            last_seen: self.last_seen,
            failed: None,
            changes: &self.changes[too_old..],
            lastmod: match page.sitemap {
                Sitemap::Silent => Lastmod::Unknown,
                _ if self.has_lastmod_moved => Lastmod::Moved,
                _ => Lastmod::Same(now),
            },
        }
    }

    fn saw(&mut self, has_changed: bool, now: Time) {
        self.changes.extend(has_changed.then_some((self.last_seen, now)));
        self.last_seen = now;
        self.has_lastmod_moved = false;
    }
}
