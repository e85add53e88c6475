//! A site's clock: a time scale that runs as fast as the site changes. On a day when all its pages
//! are rebuilt it runs many times faster than real time, and on a quiet day it nearly stands still.
//! A page's rate of change is measured in that time.
//!
//! A faster clock cannot explain a change in a page that never changes. So a night may instead
//! bring a shock: a chance of change that is the same for all the site's pages.

use std::array;

use serde::{Deserialize, Serialize};

use super::rates::{Span, chance, dot};
use super::{DAY, HISTORY, days};
use crate::types::Time;

/// The kinds of night that the model considers. Each has the days of the site's clock that pass in
/// one real day, and the night's shock.
#[rustfmt::skip]
pub(super) const PACES: [(f32, f32); 16] = [
    (0.03, 0.0), (0.12, 0.0), (0.3, 0.0), (0.55, 0.0), (0.8, 0.0), (1.1, 0.0), (1.6, 0.0), (2.5, 0.0),
    (4.5, 0.0), (10.0, 0.0), (30.0, 0.0), (120.0, 0.0), (1.0, 0.1), (1.0, 0.35), (1.0, 1.0), (1.0, 5.0),
];

/// A probability or a likelihood for each entry of `PACES`.
pub(super) type Paces = [f32; PACES.len()];

/// The prior for a site about which nothing is known.
#[rustfmt::skip]
const UNKNOWN: Paces = [
    0.08, 0.08, 0.12, 0.17, 0.2, 0.17, 0.1, 0.045,
    0.02, 0.008, 0.004, 0.001, 0.001, 0.0005, 0.0002, 0.0003,
];
/// The weights in tonight's prior of the site's recent nights, and of the same weekday. The
/// remaining weight goes to `UNKNOWN`.
const BY_RECENT_NIGHTS: f32 = 0.35;
const BY_WEEKDAY: f32 = 0.5;
/// The weight of the latest night in the recent average, and in its weekday's average.
const LATEST_NIGHT: f32 = 0.05;
const LATEST_WEEK: f32 = 0.2;
/// The most readings kept. Beyond this the closest are merged, as when runs are hours apart.
const MOST_STRETCHES: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Clock {
    /// Real times at which nights began, each with the days that the site's clock had gained on
    /// real time by then, and the sum of its shocks.
    readings: Vec<(Time, Span)>,
    /// The site's average paces: first over all nights, then for each weekday, since offers come
    /// and go by the week.
    usual: Vec<Paces>,
}

impl Clock {
    /// Drops readings that are too old to matter, or in the future because the system clock stepped
    /// back.
    pub(super) fn keep_up_to(&mut self, now: Time) {
        self.readings.retain(|&(at, _)| at <= now && now.since(at) <= HISTORY);
    }

    /// The site's days and shocks between two real times.
    pub(super) fn between(&self, from: Time, to: Time) -> Span {
        if from >= to {
            return Span::default();
        }
        let (before, after) = (self.gained_by(from), self.gained_by(to));
        Span {
            days: (days(to.since(from)) + after.days - before.days).max(0.0),
            shock: (after.shock - before.shock).max(0.0),
        }
    }

    /// What tonight's pace is expected to be, before any page has been fetched.
    pub(super) fn expected(&self, now: Time) -> Paces {
        let usual = |place: usize| self.usual.get(place).unwrap_or(&UNKNOWN);
        let (recent, weekly) = (usual(0), usual(weekday(now)));
        let open = 1.0 - BY_RECENT_NIGHTS - BY_WEEKDAY;
        array::from_fn(|j| {
            open * UNKNOWN[j] + BY_RECENT_NIGHTS * recent[j] + BY_WEEKDAY * weekly[j]
        })
    }

    /// The site's days and shocks in each remembered stretch of `length` days, the latest first.
    /// There is always at least one stretch.
    pub(super) fn past_nights(&self, length: f32, now: Time) -> impl Iterator<Item = Span> {
        let remembered = self.readings.first().map_or(0.0, |&(first, _)| days(now.since(first)));
        let ago = move |nights: u32| now.earlier_by(DAY.mul_f32(length * nights as f32));
        let nights = 0..((remembered / length).round() as u32).max(1);
        nights.map(move |night| self.between(ago(night + 1), ago(night)))
    }

    /// Records a night, with what its fetches have shown of its pace.
    pub(super) fn add_night(&mut self, from: Time, to: Time, paces: &Paces) {
        self.usual.resize(8, UNKNOWN);
        for (place, weight) in [(0, LATEST_NIGHT), (weekday(to), LATEST_WEEK)] {
            let usual = &mut self.usual[place];
            *usual = array::from_fn(|j| usual[j] + weight * (paces[j] - usual[j]));
        }
        let before = self.gained_by(from);
        self.readings.retain(|&(at, _)| at < from);
        let (pace, shock) = typical(paces);
        let gained = (pace - 1.0) * days(to.since(from));
        let after = Span { days: before.days + gained, shock: before.shock + shock };
        self.readings.extend([(from, before), (to, after)]);
        while self.readings.len() > MOST_STRETCHES {
            let span = |&at: &usize| self.readings[at + 1].0.since(self.readings[at - 1].0);
            let closest = (1..self.readings.len() - 1).min_by_key(span).unwrap_or(1);
            self.readings.remove(closest);
        }
    }

    fn gained_by(&self, moment: Time) -> Span {
        let (earlier, later) =
            self.readings.split_at(self.readings.partition_point(|&(at, _)| at <= moment));
        match (earlier.last(), later.first()) {
            (Some(&(from, before)), Some(&(to, after))) => {
                let share = days(moment.since(from)) / days(to.since(from));
                Span {
                    days: before.days + share * (after.days - before.days),
                    shock: before.shock + share * (after.shock - before.shock),
                }
            }
            (Some(&(_, gained)), None) | (None, Some(&(_, gained))) => gained,
            (None, None) => Span::default(),
        }
    }
}

/// One pace and shock that summarise a distribution. A plain mean would be dominated by a small
/// chance of the fastest pace.
pub(super) fn typical(paces: &Paces) -> (f32, f32) {
    let shocked = dot(paces, &PACES.map(|(_, shock)| chance(shock)));
    (dot(paces, &PACES.map(|(pace, _)| pace.sqrt())).powi(2), -(-shocked).ln_1p())
}

/// The day of the week, from 1 to 7.
fn weekday(moment: Time) -> usize {
    (moment.periods(DAY) % 7) as usize + 1
}
