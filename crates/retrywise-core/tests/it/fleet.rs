//! Members of a fleet, on a store that can be away and can forget.

use retrywise_core::*;

use crate::rig::*;

/// The rig's table is the store.
struct Fleet {
    store: Rig,
    members: [Member; 3],
    away_since: Option<Time>,
}

impl Fleet {
    fn new(policy: &str) -> Self {
        let store = Rig::zenrows(policy);
        Self { members: [1, 2, 3].map(|id| Member::new(&store.rules, id)), store, away_since: None }
    }

    /// Takes one step of a call as a driver does.
    fn step<T>(
        &mut self,
        member: usize,
        call: &mut Fetch,
        step: impl FnOnce(&mut Fetch, Records<'_>, Time) -> T,
    ) -> T {
        let (member, key, now) = (&mut self.members[member], call.host(), self.store.now);
        if let Some(since) = self.away_since {
            let (link, records) = member.own(key, since, now);
            *call = call.clone().linked([link]);
            return step(call, records, now);
        }
        let Records { account, host } = self.store.table.records(key, now);
        member.reconcile(account, now);
        *call = call.clone().linked([member.linked()]);
        let result = step(call, Records { account, host }, now);
        member.committed(account.clone(), [(key, host.clone())], now);
        result
    }

    fn ask(&mut self, member: usize) -> (Fetch, Action) {
        let mut call = self.store.call("a");
        let step = self.step(member, &mut call, |call, records, now| {
            call.next(&mut [records], &[Turn::Alone], now)
        });
        (call, step)
    }

    fn try_send(&mut self, member: usize) -> Option<Fetch> {
        let (call, step) = self.ask(member);
        matches!(step, Action::Send(_)).then_some(call)
    }

    fn fill(&mut self, member: usize) -> Vec<Fetch> {
        std::iter::from_fn(|| self.try_send(member)).collect()
    }

    fn succeed(&mut self, member: usize, mut call: Fetch) {
        let ending = self.step(member, &mut call, |call, records, now| {
            call.settle(&mut [records], call.judge(status(200).outcome(), now), &mut rng(1), now)
        });
        assert_eq!(ending, Action::Stop(Reason::Success));
    }

    /// Buys up to this many pages, one after another, and says how many it got.
    fn buy(&mut self, member: usize, most: usize) -> usize {
        let buy = || self.try_send(member).map(|call| self.succeed(member, call));
        std::iter::from_fn(buy).take(most).count()
    }

    /// What a driver does for a member that has no step to take.
    fn heartbeat(&mut self, member: usize) {
        self.step(member, &mut self.store.call("a"), |_, _, _| ());
    }

    fn resume(
        &mut self,
        last: Checkpoint,
        own_bill: Option<u64>,
        stated: Option<u64>,
    ) -> Result<(), LostSpend> {
        let [own_bill, stated] = [own_bill, stated].map(|it| it.map(|it| Cost::new(it, 0, 0)));
        self.members[0] = Member::new(&self.store.rules, 9);
        self.members[0].resume(self.store.table.account(), &last, own_bill, stated, self.store.now)
    }

    /// Loses the data, with no member cut off.
    fn flush(&mut self) {
        self.store.table = RecordTable::new(&self.store.rules);
        self.store.pass(ms(1));
    }

    fn go_away(&mut self) {
        self.away_since = Some(self.store.now);
    }

    fn come_back(&mut self) {
        self.away_since = None;
        for member in &mut self.members {
            member.remind(self.store.table.account(), self.store.now);
        }
        self.store.pass(Member::REJOIN_AFTER);
    }

    fn come_back_empty(&mut self) {
        self.flush();
        self.come_back();
    }
}

#[test]
fn a_freed_slot_goes_to_the_member_that_holds_fewer() {
    let mut fleet = Fleet::new("concurrency=4; start_slots=4");
    let calls = fleet.fill(0);
    let (_, Action::Wait(hold)) = fleet.ask(1) else { panic!("there are only four slots") };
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
fn a_dead_members_slots_are_free_in_five_seconds_and_its_tries_count_as_spent_once() {
    let mut fleet = Fleet::new("concurrency=2; max_credits=5");
    assert_eq!(fleet.fill(0).len(), 2);
    fleet.store.pass(ms(4999));
    assert_eq!(fleet.buy(1, 9), 0);
    fleet.store.pass(ms(1));
    assert_eq!(fleet.buy(1, 9), 3);
    assert_eq!(fleet.ask(1).1, Action::Stop(Reason::SpendCap));
    for _ in 0..2 {
        let usage = fleet.store.usage();
        assert_eq!((usage.spent, usage.reserved, usage.in_flight), (Cost::new(3, 2, 0), 0, 0));
        fleet.store.pass(secs(300));
    }
}

#[test]
fn a_dead_members_slow_tries_hold_their_slots_and_then_one_try_goes_first() {
    let mut fleet = Fleet::new("concurrency=4; start_slots=4");
    let slow = fleet.try_send(0).unwrap();
    fleet.store.pass(secs(20));
    fleet.succeed(0, slow);
    assert_eq!(fleet.fill(0).len(), 4);
    fleet.store.pass(secs(39));
    assert_eq!(fleet.fill(1).len(), 0);
    fleet.store.pass(secs(1));
    assert_eq!(fleet.fill(1).len(), 1);
}

#[test]
fn a_member_that_renews_keeps_its_slots_however_long_its_tries_take() {
    let mut fleet = Fleet::new("concurrency=1");
    let _call = fleet.try_send(0).unwrap();
    for _ in 0..200 {
        fleet.store.pass(secs(1));
        assert!(fleet.members[0].must_renew(fleet.store.now));
        fleet.heartbeat(0);
        assert!(fleet.try_send(1).is_none());
    }
}

#[test]
fn a_member_that_was_taken_for_dead_gets_its_slot_back_and_pays_once() {
    let mut fleet = Fleet::new("concurrency=2; max_credits=9");
    let [first, second] = [(); 2].map(|()| fleet.try_send(0).unwrap());
    fleet.store.pass(secs(6));
    assert_eq!(fleet.buy(1, 1), 1);
    fleet.succeed(0, first);
    assert_eq!(fleet.store.usage().in_flight, 1);
    fleet.succeed(0, second);
    assert_eq!(fleet.store.usage().spent, Cost::new(3, 0, 0));
}

#[test]
fn a_dead_members_probe_holds_up_no_other() {
    let mut fleet = Fleet::new("retries=0; breaker.window=2");
    fleet.store.repeat(2, "a", &status(504));
    fleet.store.pass(secs(2));
    assert!(fleet.try_send(0).unwrap().is_probe() && fleet.try_send(1).is_none());
    fleet.store.pass(secs(5));
    assert!(fleet.try_send(1).unwrap().is_probe());
}

#[test]
fn the_count_comes_right_whoever_notices_a_loss_first_and_whatever_is_settled_meanwhile() {
    for (is_flushed, order) in [true, false].into_iter().flat_map(|it| [(it, [0, 1]), (it, [1, 0])])
    {
        let mut fleet = Fleet::new("max_credits=20");
        assert_eq!(fleet.buy(0, 2), 2);
        let snapshot = fleet.store.table.clone();
        assert_eq!(fleet.buy(0, 3), 3);
        let mut flying = [fleet.try_send(0), None];
        assert_eq!(fleet.buy(1, 4), 4);
        flying[1] = fleet.try_send(1);
        fleet.flush();
        if !is_flushed {
            fleet.store.table = snapshot;
        }
        for member in order {
            fleet.succeed(member, flying[member].take().unwrap());
            assert_eq!([fleet.buy(member, 99), fleet.buy(2, 99)], [0, 0]);
        }
        fleet.store.pass(Member::REJOIN_AFTER);
        assert_eq!(fleet.buy(2, 99), 20 - 11);
    }
}

#[test]
fn what_a_newcomer_spends_on_an_empty_store_is_added_to_what_was_lost() {
    let mut fleet = Fleet::new("max_credits=20");
    assert_eq!(fleet.buy(0, 3), 3);
    fleet.flush();
    assert_eq!(fleet.buy(1, 5), 5);
    fleet.heartbeat(0);
    fleet.store.pass(Member::REJOIN_AFTER);
    assert_eq!(fleet.buy(1, 99), 12);
}

#[test]
fn the_tries_of_a_member_that_was_dead_at_a_loss_stay_counted() {
    let mut fleet = Fleet::new("max_credits=10; concurrency=4; start_slots=4");
    assert_eq!((fleet.buy(0, 2), fleet.fill(0).len()), (2, 4));
    fleet.heartbeat(1);
    fleet.flush();
    fleet.heartbeat(1);
    fleet.store.pass(secs(5));
    assert_eq!(fleet.buy(1, 99), 4);
}

#[test]
fn a_stopped_job_that_shared_a_lost_count_waits_for_the_users_word() {
    let mut fleet = Fleet::new("max_credits=20");
    assert_eq!([fleet.buy(1, 4), fleet.buy(0, 3)], [4, 3]);
    let last = fleet.members[0].checkpoint();
    assert_eq!(fleet.resume(last, Some(3), None), Ok(()));
    fleet.flush();
    // Another job's spend since then does not hide the loss.
    assert_eq!(fleet.buy(2, 8), 8);
    let lost = LostSpend { seen: Cost::new(7, 0, 0), shown: Cost::new(8, 0, 0) };
    assert_eq!(fleet.resume(last, Some(3), None), Err(lost));
    assert_eq!(fleet.resume(last, Some(3), Some(15)), Ok(()));
    assert_eq!(fleet.resume(last, Some(3), None), Ok(()));
    assert_eq!(fleet.buy(0, 99), 5);
}

#[test]
fn a_stopped_job_misses_nothing_of_a_period_that_has_ended() {
    let mut fleet = Fleet::new("max_credits=5; spend.period='1h'");
    assert_eq!([fleet.buy(1, 2), fleet.buy(0, 3)], [2, 3]);
    let last = fleet.members[0].checkpoint();
    fleet.store.pass(secs(3600));
    fleet.flush();
    assert_eq!((fleet.resume(last, None, None), fleet.buy(0, 9)), (Ok(()), 5));
}

#[test]
fn cut_off_with_a_cap_a_member_waits_five_seconds_and_stops() {
    let mut fleet = Fleet::new("max_credits=100");
    fleet.go_away();
    fleet.store.pass(ms(4999));
    assert!(matches!(fleet.ask(0).1, Action::Wait(hold) if hold.cause == Cause::Spend));
    fleet.store.pass(ms(1));
    assert_eq!(fleet.ask(0).1, Action::Stop(Reason::SpendCap));
}

#[test]
fn cut_off_from_a_store_that_fails_over_it_waits_two_minutes() {
    let mut fleet = Fleet::new("max_credits=100");
    fleet.members[0] = Member::new(&fleet.store.rules, 1).failing_over(true);
    fleet.go_away();
    fleet.store.pass(ms(119_999));
    assert!(matches!(fleet.ask(0).1, Action::Wait(hold) if hold.cause == Cause::Spend));
    fleet.store.pass(ms(1));
    assert_eq!(fleet.ask(0).1, Action::Stop(Reason::SpendCap));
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
    let records: (AccountRecord, HostRecord) = serde_json::from_str(sample).unwrap();
    let written = serde_json::to_value(&records).unwrap();
    assert_eq!(written, sample.parse::<serde_json::Value>().unwrap());

    let mut rig = Rig::zenrows("spend.period='1d'");
    rig.pass(secs(1_800_000_002));
    let Records { account, host } = rig.table.records(HostKey::of("a"), rig.now);
    (*account, *host) = records;
    assert_eq!((rig.usage().spent.credits, rig.usage().in_flight), (3, 1));
    assert_eq!(rig.run("a", &[status(200)]).reason(), Reason::Parked);
}

#[test]
fn a_count_that_its_user_has_lowered_is_not_put_back() {
    let mut fleet = Fleet::new("max_credits=10; spend.period='1d'");
    assert_eq!([fleet.buy(0, 6), fleet.buy(1, 99)], [6, 4]);
    fleet.store.pass(ms(1));
    fleet.store.table.account().correct(0, Cost::new(3, 0, 0), fleet.store.now);
    assert_eq!([fleet.buy(0, 2), fleet.buy(1, 99)], [2, 5]);
}

#[test]
fn the_count_of_an_absent_members_period_is_put_back_too() {
    let mut fleet = Fleet::new("max_credits=10; spend.period='1d'");
    assert_eq!(fleet.buy(0, 8), 8);
    fleet.store.pass(secs(86_400));
    assert_eq!(fleet.buy(0, 1), 1);
    fleet.come_back_empty();
    fleet.store.rules = Rig::zenrows("max_credits=12").rules;
    fleet.members[2] = Member::new(&fleet.store.rules, 3);
    assert_eq!(fleet.buy(2, 99), 3);
}
