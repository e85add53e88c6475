//! Who calls, when, and for what. It has its own generator, so no policy can change it.

use std::fmt::Write;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use retrywise_core::Request;

use super::{Generator, Setup};
use crate::{Order, Target, Tier};

/// The length of the scenario's URL list, which gives about a hundred hosts.
const SECTIONS: usize = 1000;

/// A call's start.
pub(super) struct Arrival {
    pub(super) at: Duration,
    pub(super) client: u32,
}

/// Every client at once, then each at random: together, a Poisson process.
pub(super) fn arrivals(setup: &Setup) -> impl Iterator<Item = Arrival> + use<> {
    let Setup { clients, duration, pace, seed, .. } = *setup;
    let mut rng = Generator::seed_from_u64(!seed);
    let mean_gap = pace.as_secs_f64() / f64::from(clients);
    let mut seconds = 0.0;
    let later = std::iter::from_fn(move || {
        seconds -= mean_gap * (1.0 - rng.random::<f64>()).ln();
        let at = Duration::try_from_secs_f64(seconds).ok().filter(|&at| at < duration)?;
        Some(Arrival { at, client: rng.random_range(0..clients) })
    });
    (0..clients).map(|client| Arrival { at: Duration::ZERO, client }).chain(later)
}

/// A distinct page for each call, under the scenario's URLs, which are then parsed only once.
pub(super) struct Pages {
    sections: Vec<Request>,
    url: String,
}

impl Pages {
    pub(super) fn new(setup: &Setup) -> Self {
        let parse = |url| Request::get(url).expect("a scenario's URLs are valid");
        let sections = setup.scenario.urls(SECTIONS).into_iter().map(parse).collect();
        Self { sections, url: String::new() }
    }

    /// A request with this page's host and price, which is all that the core looks at.
    pub(super) fn request(&self, page: usize) -> &Request {
        &self.sections[page % SECTIONS]
    }

    pub(super) fn order(&mut self, page: usize) -> Order<'_> {
        let section = &self.sections[page % SECTIONS];
        self.url.clear();
        let _ = write!(self.url, "{}/{}", section.url(), page / SECTIONS);
        let target = Target { url: &self.url, host: section.host(), tier: Tier::Basic };
        Order { target, variant: 0 }
    }
}
