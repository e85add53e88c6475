//! Callers wait out a park, and that wait stays bounded.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use retrywise::Fleet;
use retrywise_testkit::Redis;

use super::*;

/// An API through which `shop.test` fails at will, and `other.test` never.
struct Outage {
    api: Server,
    is_down: Arc<AtomicBool>,
}

impl Outage {
    fn of(failure: Reply) -> Self {
        let is_down = Arc::new(AtomicBool::new(false));
        let switch = is_down.clone();
        let api = Server::start(move |seen| {
            let fails = switch.load(Relaxed) && seen.target().contains("shop.test");
            if fails { failure.clone() } else { Reply::ok("page") }
        });
        Self { api, is_down }
    }

    /// Has the host give a page and go down. Returns callers, spread over the gateways, once the
    /// park has stopped their tries.
    fn begin(&self, gateways: &[&Running], callers: usize) -> Vec<Caller> {
        gateways[0].get(&page("before")).is(200, "page");
        self.is_down.store(true, Relaxed);
        let ask = |number: usize| gateways[number % gateways.len()].ask(&page(&number.to_string()));
        let waiting = (0..callers).map(ask).collect();
        wait_until(|| {
            let before = self.api.seen().len();
            thread::sleep(Duration::from_millis(300));
            before > 1 && self.api.seen().len() == before
        });
        assert_eq!(gateways.iter().map(|it| it.metric("callers")).sum::<u64>(), callers as u64);
        waiting
    }
}

/// A park that outlasts the tests' patience, with no probe.
fn long_park() -> Policy {
    Policy::default().concurrency(1).set("breaker.min_park", "50s").unwrap()
}

/// One gateway alone, and then two in a fleet.
fn alone_and_in_a_fleet(failure: &Reply, policy: &Policy, test: impl Fn(&Outage, &[&Running])) {
    let outage = Outage::of(failure.clone());
    test(&outage, &[&Running::with(&outage.api, policy.clone(), |_| {})]);
    let (outage, Some(redis)) = (Outage::of(failure.clone()), Redis::start()) else { return };
    let [one, other] = [(); 2].map(|()| {
        let fleet = Fleet::connect(&redis.url()).unwrap();
        Running::start(upstream(&outage.api, policy.clone()).fleet(fleet), &settings())
    });
    test(&outage, &[&one, &other]);
}

#[test]
fn every_caller_gets_its_page_after_a_short_outage() {
    for failure in [Reply::status(504), Reply::status(502)] {
        alone_and_in_a_fleet(&failure, &Policy::default().concurrency(4), |outage, gateways| {
            let callers = outage.begin(gateways, 60);
            outage.is_down.store(false, Relaxed);
            for caller in callers {
                caller.answer().is(200, "page");
            }
            // A plain loop would have made three tries for each before the host was back.
            assert!(outage.api.seen().len() < 2 * 60, "{}", outage.api.seen().len());
        });
    }
}

#[test]
fn waiting_callers_hold_no_slot_and_no_room() {
    alone_and_in_a_fleet(&Reply::status(504), &long_park(), |outage, gateways| {
        let _waiting = outage.begin(gateways, 30);
        for gateway in gateways {
            gateway.wait_for("held_bytes", 0);
            gateway.get(&page("a").replace("shop", "other")).is(200, "page");
        }
    });
}

#[test]
fn a_caller_who_hangs_up_and_a_drain_end_the_wait() {
    alone_and_in_a_fleet(&Reply::status(504), &long_park(), |outage, gateways| {
        let mut waiting = outage.begin(gateways, 30);
        let tries = outage.api.seen().len();
        waiting.truncate(10);
        for gateway in gateways {
            gateway.wait_for("callers", 10 / gateways.len() as u64);
            gateway.stop.cancel();
        }
        for caller in waiting {
            assert_eq!(caller.answer().header("retrywise-reason"), Some("draining"));
        }
        wait_until(|| gateways.iter().all(|it| it.serving.is_finished()));
        assert_eq!(outage.api.seen().len(), tries);
    });
}

#[test]
fn the_queue_timeout_holds_during_a_park() {
    let policy = long_park().set("queue_timeout", "3s").unwrap();
    alone_and_in_a_fleet(&Reply::status(504), &policy, |outage, gateways| {
        let _waiting = outage.begin(gateways, 30);
        gateways[0].get(&page("late")).problem(503, "parked").ended("parked", 0);
    });
}

#[test]
fn the_limits_on_callers_and_their_bodies_hold_during_a_park() {
    let outage = Outage::of(Reply::status(504));
    let gateway =
        Running::with(&outage.api, long_park(), |it| (it.waiting, it.held_bytes) = (32, 10));
    let _waiting = outage.begin(&[&gateway], 30);
    let _with_a_body = gateway.post(&page("a"), "12345678");
    gateway.wait_for("held_bytes", 8);
    gateway.post(&page("b"), "123").answer().problem(503, "too_many_bytes");
    let _last = gateway.ask(&page("c"));
    gateway.wait_for("callers", 32);
    gateway.get(&page("d")).problem(503, "too_many_callers");
}

#[test]
fn with_no_wait_a_park_fails_fast() {
    let outage = Outage::of(Reply::status(504));
    let policy = long_park().retries(0).set("breaker.wait", "0s").unwrap();
    let gateway = Running::with(&outage.api, policy, |_| {});
    gateway.get(&page("before")).is(200, "page");
    outage.is_down.store(true, Relaxed);
    let statuses: Vec<_> = (0..100).map(|_| gateway.get(&page("a")).status).collect();
    assert_eq!((statuses[0], statuses[99]), (504, 503));
}
