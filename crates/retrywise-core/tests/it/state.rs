//! The records: their bound, and their life in a store.

use retrywise_core::*;

use crate::rig::*;

#[test]
fn idle_hosts_are_forgotten_first_and_spend_never() {
    let mut rig = Rig::zenrows("limits.hosts=100");
    rig.repeat(1, "paused", &status(503).retry_after(20));
    rig.repeat(20, "parked", &status(422));
    for n in 0..2000 {
        rig.repeat(1, &format!("h{n}"), &status(404));
        assert!(rig.table.hosts() <= 100);
    }
    assert_eq!(rig.hold("paused"), (Cause::HostPaused, Some(secs(20))));
    assert_eq!(summary(&rig.run("parked", &[status(200)])), (Reason::Parked, 0, 0, 0));
    assert_eq!(rig.usage().spent.credits, 2000);
}

#[test]
fn a_driver_can_lower_the_bound_and_not_raise_it() {
    for (drivers, bound) in [(20, 20), (500, 100)] {
        let mut rig = Rig::zenrows("limits.hosts=100");
        rig.table.remember_at_most(drivers);
        for n in 0..300 {
            rig.repeat(1, &format!("h{n}"), &status(200));
        }
        assert!((bound * 4 / 5..=bound).contains(&rig.table.hosts()));
    }
}

#[test]
fn the_bound_holds_when_every_host_is_paused() {
    for bound in [1, 30] {
        let mut rig = Rig::direct(&format!("limits.hosts={bound}; breaker.enabled=false"));
        for n in 0..200 {
            rig.repeat(1, &format!("h{n}"), &status(429).retry_after(60));
            assert!(rig.table.hosts() <= bound);
        }
    }
}

#[test]
fn records_survive_a_store_with_a_probe_in_flight() {
    let mut rig = Rig::zenrows("spend.period='1d'");
    rig.pass(secs(1_800_000_000));
    rig.repeat(19, "a", &status(503));
    rig.repeat(1, "a", &status(503).retry_after(2));
    rig.pass(secs(2));
    let mut probe = rig.send("a");

    let Records { account, host } = rig.table.records(probe.host(), rig.now);
    let stored = serde_json::to_string(&(&account, &host)).unwrap();
    let read: (AccountRecord, HostRecord) = serde_json::from_str(&stored).unwrap();
    assert_eq!((&read.0, &read.1), (&*account, &*host));
    rig.table = RecordTable::new(&rig.rules);
    let records = rig.table.records(probe.host(), rig.now);
    (*records.account, *records.host) = read;

    assert!(rig.try_send("a", Turn::Alone).is_none());
    assert_eq!(rig.settle(&mut probe, &status(200)), Err(Reason::Success));
    assert_eq!((rig.usage().spent.credits, rig.fill("a", Turn::Alone).len()), (1, 6));
}
