//! Members of a fleet, on a store that can be away and can forget.

use retrywise_core::*;

use crate::rig::*;

/// The rig's ledger is the store.
struct Fleet {
    store: Rig,
    members: [Member; 2],
    away_since: Option<Time>,
}

impl Fleet {
    fn new(policy: &str) -> Self {
        let store = Rig::zenrows(policy);
        Self { members: [1, 2].map(|id| Member::new(&store.rules, id)), store, away_since: None }
    }

    /// Takes one step of a call as a driver does.
    fn step<T>(
        &mut self,
        member: usize,
        call: &mut Call,
        step: impl FnOnce(&mut Call, Records<'_>, Time) -> T,
    ) -> T {
        let (member, key, now) = (&mut self.members[member], call.host(), self.store.now);
        if let Some(since) = self.away_since {
            let (link, records) = member.own(key, since, now);
            *call = call.clone().linked(link);
            return step(call, records, now);
        }
        let Records { account, host } = self.store.ledger.records(key, now);
        member.reconcile(account, now);
        *call = call.clone().linked(member.linked());
        let result = step(call, Records { account, host }, now);
        member.committed(account.clone(), [(key, host.clone())], now);
        result
    }

    fn ask(&mut self, member: usize) -> (Call, Step) {
        let mut call = self.store.call("a");
        let step = self.step(member, &mut call, |call, it, now| call.next(it, Turn::Alone, now));
        (call, step)
    }

    fn try_send(&mut self, member: usize) -> Option<Call> {
        let (call, step) = self.ask(member);
        matches!(step, Step::Send { .. }).then_some(call)
    }

    fn fill(&mut self, member: usize) -> Vec<Call> {
        std::iter::from_fn(|| self.try_send(member)).collect()
    }

    fn succeed(&mut self, member: usize, mut call: Call) {
        let ending = self.step(member, &mut call, |call, records, now| {
            call.settle(records, call.judge(status(200).outcome(), now), &mut rng(1), now)
        });
        assert_eq!(ending, Err(Reason::Success));
    }

    /// Buys up to this many pages, one after another, and says how many it got.
    fn buy(&mut self, member: usize, most: usize) -> usize {
        let buy = || self.try_send(member).map(|call| self.succeed(member, call));
        std::iter::from_fn(buy).take(most).count()
    }

    fn go_away(&mut self) {
        self.away_since = Some(self.store.now);
    }

    fn come_back(&mut self) {
        self.away_since = None;
        for member in &mut self.members {
            member.remind(self.store.ledger.account(), self.store.now);
        }
        self.store.pass(Member::REJOIN_AFTER);
    }

    fn come_back_empty(&mut self) {
        self.store.ledger = Ledger::new(&self.store.rules);
        self.come_back();
    }
}

#[test]
fn a_freed_slot_goes_to_the_member_that_holds_fewer() {
    let mut fleet = Fleet::new("concurrency=4; start_slots=4");
    let calls = fleet.fill(0);
    let (_, Step::Wait(hold)) = fleet.ask(1) else { panic!("there are only four slots") };
    assert_eq!((hold.cause, hold.wait), (Cause::Slot, Some(ms(10))));
    let mut taken = Vec::new();
    for call in calls {
        fleet.succeed(0, call);
        taken.push([fleet.fill(0).len(), fleet.fill(1).len()]);
    }
    assert_eq!(taken, [[0, 1], [0, 1], [1, 0], [1, 0]]);
}

#[test]
fn a_member_that_stops_asking_loses_its_turn() {
    let mut fleet = Fleet::new("concurrency=1");
    let call = fleet.try_send(0).unwrap();
    assert!(fleet.try_send(1).is_none());
    fleet.succeed(0, call);
    assert!(fleet.try_send(0).is_none());
    fleet.store.pass(ms(300));
    assert!(fleet.try_send(0).is_some());
}

#[test]
fn a_dead_members_leases_expire_and_count_as_spent() {
    let mut fleet = Fleet::new("concurrency=2; timeout='20s'; max_credits=5");
    assert_eq!(fleet.fill(0).len(), 2);
    fleet.store.pass(secs(29));
    assert_eq!(fleet.buy(1, 9), 0);
    fleet.store.pass(secs(1));
    assert_eq!(fleet.buy(1, 9), 3);
    assert_eq!(fleet.store.usage().spent, Cost::new(3, 2, 0));
}

#[test]
fn cut_off_with_a_cap_a_member_waits_five_seconds_and_stops() {
    let mut fleet = Fleet::new("max_credits=100");
    fleet.go_away();
    fleet.store.pass(ms(4999));
    assert!(matches!(fleet.ask(0).1, Step::Wait(hold) if hold.cause == Cause::Spend));
    fleet.store.pass(ms(1));
    assert_eq!(fleet.ask(0).1, Step::Stop(Reason::SpendCap));
}

#[test]
fn cut_off_without_a_cap_a_member_keeps_two_slots_and_hands_in_its_spend_once() {
    let mut fleet = Fleet::new("start_slots=8");
    fleet.go_away();
    assert_eq!((fleet.buy(0, 5), fleet.fill(0).len()), (5, 2));
    fleet.come_back();
    assert_eq!(fleet.buy(0, 2), 2);
    let usage = fleet.store.usage();
    assert_eq!((usage.spent, usage.in_flight), (Cost::new(7, 0, 0), 2));
}

#[test]
fn the_first_member_back_cannot_spend_what_another_holds_or_has_yet_to_hand_in() {
    for forgets in [false, true] {
        let mut fleet = Fleet::new("max_credits=10");
        let [landed, flying] = [(); 2].map(|()| fleet.try_send(0).unwrap());
        assert_eq!(fleet.buy(1, 4), 4);
        fleet.go_away();
        fleet.succeed(0, landed);
        if forgets {
            fleet.come_back_empty()
        } else {
            fleet.come_back()
        }
        assert_eq!(fleet.buy(1, 99), 4);
        fleet.succeed(0, flying);
        let usage = fleet.store.usage();
        assert_eq!((usage.spent, usage.in_flight), (Cost::new(10, 0, 0), 0));
    }
}

#[test]
fn a_new_period_is_not_reminded_of_the_last() {
    let mut fleet = Fleet::new("max_credits=3; spend.period='1h'");
    assert_eq!(fleet.buy(0, 9), 3);
    fleet.come_back_empty();
    assert_eq!(fleet.buy(1, 9), 0);
    fleet.store.pass(secs(3600));
    fleet.come_back_empty();
    assert_eq!([fleet.buy(1, 2), fleet.buy(0, 9)], [2, 1]);
}

/// If this fails, the records have changed: give the fleet's keys a new format version.
#[test]
fn the_records_of_format_1_still_load() {
    let sample = include_str!("fleet-format-1.json");
    let records: (Account, Host) = serde_json::from_str(sample).unwrap();
    let written = serde_json::to_value(&records).unwrap();
    assert_eq!(written, sample.parse::<serde_json::Value>().unwrap());

    let mut rig = Rig::zenrows("spend.period='1d'");
    rig.pass(secs(1_800_000_002));
    let Records { account, host } = rig.ledger.records(HostKey::of("a"), rig.now);
    (*account, *host) = records;
    assert_eq!((rig.usage().spent.credits, rig.usage().in_flight), (3, 1));
    assert_eq!(rig.run("a", &[status(200)]).reason(), Reason::Parked);
}
