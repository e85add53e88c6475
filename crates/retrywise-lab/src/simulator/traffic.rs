//! Who calls, when, and for what. It has its own generator, so no policy can change it.

use std::fmt::Write;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use retrywise_core::Request;

use super::{Generator, Setup};
use crate::{Order, Scenario, Target, Tier};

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

/// A distinct page for each call.
pub(super) struct Pages {
    requests: Vec<Request>,
    /// Whether the requests are the pages, or sections with any number of pages under each.
    is_a_list: bool,
    url: String,
}

impl Pages {
    /// Pages without end under the scenario's URLs, which are then parsed only once.
    pub(super) fn endless(setup: &Setup) -> Self {
        let mut pages = Self { is_a_list: false, ..Self::listed(&setup.scenario.urls(SECTIONS)) };
        if setup.scenario == Scenario::LimitedHost {
            // Only then does the API pass a site's 429 on.
            pages
                .requests
                .iter_mut()
                .for_each(|request| request.set_param("original_status", "true"));
        }
        pages
    }

    /// These pages. A client that is done with one takes the next.
    pub(super) fn listed(urls: &[String]) -> Self {
        let parse = |url: &String| Request::get(url.as_str()).expect("a scenario's URLs are valid");
        Self { requests: urls.iter().map(parse).collect(), is_a_list: true, url: String::new() }
    }

    /// How many are left for clients to take after their first.
    pub(super) fn backlog(&self, clients: u32) -> usize {
        if self.is_a_list { self.requests.len().saturating_sub(clients as usize) } else { 0 }
    }

    /// A request with this page's host, section and price, which is all that the core looks at.
    pub(super) fn request(&self, page: usize) -> &Request {
        &self.requests[page % self.requests.len()]
    }

    /// The page, at the tier of the request that the core has made of it.
    pub(super) fn order(&mut self, page: usize, sent: &Request) -> Order<'_> {
        let request = &self.requests[page % self.requests.len()];
        self.url.clear();
        self.url.push_str(request.url());
        if !self.is_a_list {
            let _ = write!(self.url, "/{}", page / SECTIONS);
        }
        let is_on = |name| sent.param(name) == Some("true");
        let tier = Tier::with(is_on("js_render"), is_on("premium_proxy"));
        Order::at(tier, Target { url: &self.url, host: request.host(), tier })
    }
}
