//! What `/metrics` shows. Every label's value is a constant, or the name of a route or an account, so
//! none can hold a host or a key.

use std::borrow::Cow;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use retrywise::internal::{Book, Sharing};
use retrywise::{Fix, Try};
use retrywise_core::Time;

use super::Shared;
use super::problem::Code;
use super::settings::holds_keys;

type Counters<const LABELS: usize> = Family<[(&'static str, &'static str); LABELS], Counter>;

type ByRoute<C> = Family<[(&'static str, Cow<'static, str>); 1], C>;

#[derive(Default)]
pub(super) struct Metrics {
    route_pages: ByRoute<Counter>,
    route_credits: ByRoute<Counter>,
    route_cost: ByRoute<Counter<f64, AtomicU64>>,
    calls: Counters<1>,
    tries: Counters<2>,
    problems: Counters<1>,
    credits: Counter,
    credits_uncertain: Counter,
    pub(super) orphaned: Counter,
    pub(super) claimed: Counter,
    pub(super) cached: Counter,
    pub(super) unread: Counter,
    seconds: Seconds,
}

struct Seconds(Histogram);

impl Default for Seconds {
    fn default() -> Self {
        Self(Histogram::new(exponential_buckets(0.125, 2.0, 13)))
    }
}

impl Metrics {
    pub(super) fn tried(&self, Try { verdict, route, money, .. }: &Try) {
        let route = [("route", route.clone())];
        self.route_pages.get_or_create(&route).inc_by((verdict.fix == Fix::Success).into());
        self.route_credits.get_or_create(&route).inc_by(verdict.cost.credits_at_most());
        money.inspect(|money| _ = self.route_cost.get_or_create(&route).inc_by(money.roughly()));
        let labels = [("verdict", verdict.fix.name()), ("fault", verdict.fault.name())];
        self.tries.get_or_create(&labels).inc();
        self.credits.inc_by(verdict.cost.credits);
        self.credits_uncertain.inc_by(verdict.cost.credits_uncertain);
    }

    pub(super) fn ended(&self, reason: &'static str) {
        self.calls.get_or_create(&[("reason", reason)]).inc();
    }

    pub(super) fn problem(&self, code: Code) {
        self.problems.get_or_create(&[("code", code.name)]).inc();
    }

    pub(super) fn answered(&self, after: Duration) {
        self.seconds.0.observe(after.as_secs_f64());
    }

    /// The counters, and the gauges as they stand now.
    pub(super) fn render(&self, shared: &Shared) -> String {
        let mut all = Registry::with_prefix("retrywise");
        all.register("calls", "Calls, by why they ended", self.calls.clone());
        all.register("tries", "Tries sent to the provider", self.tries.clone());
        all.register("route_pages", "Real pages, by route", self.route_pages.clone());
        all.register(
            "route_credits",
            "Credits, certain or not, by route",
            self.route_credits.clone(),
        );
        all.register("route_cost", "Those credits in money", self.route_cost.clone());
        all.register("problems", "Answers of the gateway's own", self.problems.clone());
        all.register("answer_seconds", "Time from a request to its answer", self.seconds.0.clone());
        let kept = shared.orphans.sweep();
        for (name, help, total) in [
            ("credits", "Credits charged", self.credits.get()),
            ("credits_uncertain", "Credits perhaps charged", self.credits_uncertain.get()),
            ("orphaned_tries", "Tries whose callers left", self.orphaned.get()),
            ("pages_claimed", "Such tries' pages that reached a later caller", self.claimed.get()),
            ("pages_cached", "Pages that came from the cache", self.cached.get()),
            ("pages_lost", "Paid pages that reached no caller", kept.lost + self.unread.get()),
        ] {
            all.register(name, help, ConstCounter::new(total));
        }
        register_caps(&mut all, shared);
        let executor = shared.upstream.executor();
        let sharing = executor.sharing();
        let fleet = (sharing != Sharing::Alone).then(|| {
            let is_connected = sharing == Sharing::Shared;
            match executor.ledger() {
                Some(_) => {
                    ("ledger_usable", "Whether the ledger can be written", is_connected.into())
                }
                None => {
                    ("fleet_connected", "Whether the fleet's server answers", is_connected.into())
                }
            }
        });
        let gauges = [
            ("callers", "Callers waiting for an answer", shared.callers.used()),
            ("keys", "API keys with state", shared.keys.count()),
            ("held_bytes", "Bytes of bodies held for callers", shared.bodies.used()),
            ("kept_pages", "Pages kept for callers who left", kept.pages),
            ("kept_bytes", "Bytes of those pages", kept.bytes),
        ];
        for (name, help, value) in gauges.into_iter().chain(fleet) {
            all.register(name, help, ConstGauge::new(value as i64));
        }
        let mut text = String::new();
        encode(&mut text, &all).expect("a string takes any text");
        text
    }
}

/// A caller's key is named as `retrywise ledger` names it. With keys of its own, the gateway's caps
/// over all of them are those of the account `all`.
fn register_caps(all: &mut Registry, shared: &Shared) {
    type ByCap = Family<[(&'static str, String); 2], Gauge<f64, AtomicU64>>;
    let [size, left, renews] = [(); 3].map(|()| ByCap::default());
    let holds_keys = holds_keys(&shared.upstream);
    let clients = if holds_keys { vec![shared.upstream.clone()] } else { shared.keys.in_use() };
    for client in clients {
        let executor = client.executor();
        let tag = executor.tags().next().filter(|_| !holds_keys);
        let whose = tag.map_or("all".to_owned(), |tag| Book::name(client.provider().name(), &tag));
        for cap in executor.caps() {
            let account = cap.account.map_or_else(|| whose.clone(), str::to_owned);
            let labels = [("account", account), ("cap", cap.amounts.setting().to_owned())];
            let (whole, rest) = cap.amounts.roughly();
            size.get_or_create(&labels).set(whole);
            left.get_or_create(&labels).set(rest);
            let seconds = cap.renews.map(|at| at.since(Time::default()).as_secs_f64());
            seconds.map(|seconds| renews.get_or_create(&labels).set(seconds));
        }
    }
    all.register("cap", "Each spend cap, in its own unit", size);
    all.register("cap_left", "What is left of it", left);
    all.register("cap_renews_timestamp_seconds", "When it starts afresh", renews);
}
