//! Many calls at once, with random outcomes, delays and cancellations.

use proptest::proptest;
use rand::RngExt;
use retrywise_core::*;

use crate::rig::*;

const CALLS: usize = 80;

struct Caller {
    call: Fetch,
    waiter: Waiter,
    /// When it next acts, unless it is woken first.
    due: Time,
}

/// A driver that acts only on timers and on the queue's wake-ups, as a real one does.
struct World {
    rig: Rig,
    queue: WaitQueue<usize>,
    callers: Vec<Caller>,
    replies: Vec<Reply>,
}

impl World {
    fn new(mut rig: Rig, seed: u64) -> Self {
        rig.rng = rng(seed);
        let mut replies = vec![
            status(200),
            status(200).plan(6, 3),
            status(404),
            status(422),
            status(503).credits(1),
            status(503).retry_after(2),
            problem(503, "RESP009").retry_after(1),
            problem(429, "AUTH006"),
            fails(Failure::Refused),
            fails(Failure::Reset),
            fails(Failure::ReadTimeout),
        ];
        replies.retain(|_| rig.rng.random_bool(0.6));
        replies.push(status(503));
        let caller = |_| {
            let host = ["a", "a", "b", "c", "d js_render=true", "e mode=auto"];
            let spec = host[rig.rng.random_range(0..host.len())];
            let (call, due) = (rig.call(spec), Time::at(ms(rig.rng.random_range(0..5000))));
            Caller { waiter: Waiter::new(call.host()), call, due }
        };
        let callers = (0..CALLS).map(caller).collect();
        Self { rig, queue: WaitQueue::default(), callers, replies }
    }

    /// Runs every call to its end, with a check whenever the clock is about to move.
    fn run(&mut self, check: impl Fn(&mut Self)) {
        for _ in 0..200_000 {
            let live = (0..CALLS).filter(|&id| self.callers[id].call.reason().is_none());
            let Some(id) = live.min_by_key(|&id| self.callers[id].due) else { return check(self) };
            let due = self.callers[id].due;
            assert_ne!(due, Time::NEVER, "calls wait for a wake-up that will never come");
            if due > self.rig.now {
                check(self);
                self.rig.now = due;
            }
            if let Some(woken) = self.act(id) {
                self.callers[woken].due = self.rig.now;
            }
        }
        panic!("the calls do not end");
    }

    fn act(&mut self, id: usize) -> Option<usize> {
        let (rig, Caller { call, waiter, due }) = (&mut self.rig, &mut self.callers[id]);
        let cancelled = rig.rng.random_ratio(1, 60);
        if cancelled {
            let was_in_flight = call.is_in_flight();
            rig.abandon(call);
            return if was_in_flight { self.queue.freed() } else { self.queue.leave(waiter) };
        }
        if call.is_in_flight() {
            let reply = &self.replies[rig.rng.random_range(0..self.replies.len())];
            let _ = rig.settle(call, reply);
            return self.queue.freed();
        }
        let step = rig.next(call, self.queue.turn(waiter));
        *due = match step {
            Action::Send(_) => rig.now + ms(rig.rng.random_range(1..300)),
            Action::Wait(hold) => hold.wait.map_or(Time::NEVER, |wait| rig.now + wait),
            Action::Stop(_) => Time::NEVER,
        };
        self.queue.follow(waiter, step, || id)
    }

    fn tries(&self) -> impl Iterator<Item = &[Try]> {
        self.callers.iter().map(|caller| caller.call.latest_tries())
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn the_cap_is_never_overdrawn_and_no_permit_leaks(seed: u64, cap in 0..400u64) {
        let mut world = World::new(Rig::zenrows(&format!("max_credits={cap}; timeout=5")), seed);
        world.run(|world| {
            let usage = world.rig.usage();
            assert!(usage.spent.credits_at_most() + usage.reserved <= cap);
        });
        let billed: Cost = world.tries().flatten().map(|each| each.verdict.cost).sum();
        assert_eq!((world.rig.usage().spent, world.rig.usage().reserved), (billed, 0));
        // Only timed-out tries still hold slots, and those go before a leaked lease would.
        world.rig.pass(secs(5));
        assert_eq!((world.rig.usage().in_flight, world.queue.waiting()), (0, 0));
    }

    #[test]
    fn pay_per_success_resends_only_what_was_free(seed: u64, waits_for_parks: bool) {
        let wait = if waits_for_parks { 60 } else { 0 };
        let policy = format!("timeout=5; queue_timeout='none'; breaker.wait={wait}");
        let mut world = World::new(Rig::zenrows(&policy), seed);
        world.run(|_| {});
        for tries in world.tries() {
            assert!(tries.len() <= 3 || waits_for_parks);
            for resent in tries.iter().rev().skip(1) {
                assert_eq!(resent.verdict.fix, Fix::Transient);
                assert_eq!(resent.verdict.charge, Charge::No);
                assert!((ms(250)..=secs(30)).contains(&resent.wait.unwrap()));
            }
        }
    }

    #[test]
    fn the_budget_is_never_overdrawn(seed: u64, percent in 0..60usize, reserve in 0..5usize) {
        let budget =
            format!("budget={{ratio='{percent}%', overall_reserve={reserve}, window='1d'}}");
        World::new(Rig::direct(&format!("preset='strict'; {budget}")), seed).run(|world| {
            let first_tries = world.tries().filter(|tries| !tries.is_empty()).count();
            let sent = |it: &Caller| it.call.latest_tries().len() + usize::from(it.call.is_in_flight());
            let retries: usize = world.callers.iter().map(|it| sent(it).saturating_sub(1)).sum();
            assert!(retries <= reserve + first_tries * percent / 100);
        });
    }

    #[test]
    fn no_call_sleeps_in_the_queue_beside_a_slot_that_it_could_take(seed: u64, slots in 1..12u32, is_paced: bool) {
        let rates = if is_paced { "hosts.a.rate='9/s'; hosts.c.rate='2/s'; account_rate='20/s'" } else { "" };
        let policy = format!(
            "concurrency={slots}; timeout=1; queue_timeout='none'; {rates};\
             hosts.a.host_concurrency=2; hosts.b.host_concurrency=1; hosts.d.host_concurrency=1"
        );
        World::new(Rig::zenrows(&policy), seed).run(|world| {
            let usage = world.rig.usage();
            assert!(usage.in_flight <= slots);
            let has_room = usage.in_flight < usage.slots;
            for caller in world.callers.iter().filter(|it| has_room && it.waiter.is_taken()) {
                let step = world.rig.next(&mut caller.call.clone(), Turn::Alone);
                assert!(!matches!(step, Action::Send(_)), "a wake-up was lost");
            }
        });
    }
}
