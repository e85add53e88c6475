//! Who gets the next slot.

use retrywise_core::*;

use crate::rig::*;

/// A driver whose wakers are the calls' numbers.
struct Queue {
    rig: Rig,
    waiters: WaitQueue<usize>,
    calls: Vec<(Fetch, Waiter)>,
    sent: Vec<usize>,
}

impl Queue {
    /// One call arrives for each letter, which names its host.
    fn new(rig: Rig, hosts: &str) -> Self {
        let mut queue =
            Self { rig, waiters: WaitQueue::default(), calls: Vec::new(), sent: Vec::new() };
        hosts.chars().for_each(|host| queue.arrive(host));
        queue
    }

    fn arrive(&mut self, host: char) {
        let call = self.rig.call(&host.to_string());
        let waiter = Waiter::new(call.host());
        self.calls.push((call, waiter));
        self.wake(Some(self.calls.len() - 1));
    }

    fn ask(&mut self, id: usize) -> Option<usize> {
        let (call, waiter) = &mut self.calls[id];
        let step = self.rig.next(call, self.waiters.turn(waiter));
        self.sent.extend(call.is_in_flight().then_some(id));
        self.waiters.follow(waiter, step, || id)
    }

    fn wake(&mut self, mut woken: Option<usize>) {
        while let Some(id) = woken {
            woken = self.ask(id);
        }
    }

    /// The call's slot goes to the next in line while it backs off.
    fn fail_and_come_back(&mut self, id: usize) {
        let wait = self.rig.settle(&mut self.calls[id].0, &status(503)).unwrap();
        let woken = self.waiters.freed();
        self.wake(woken);
        self.rig.pass(wait);
        self.wake(Some(id));
    }

    fn end(&mut self, id: usize, reply: Reply) -> Option<usize> {
        assert!(self.rig.settle(&mut self.calls[id].0, &reply).is_err());
        self.waiters.freed()
    }
}

#[test]
fn hosts_take_turns_and_each_is_served_in_order() {
    let mut queue = Queue::new(Rig::direct("concurrency=1"), "aaaabbc");
    for at in 0..7 {
        let woken = queue.end(queue.sent[at], status(200));
        queue.wake(woken);
    }
    assert_eq!((queue.sent, queue.waiters.waiting()), (vec![0, 1, 4, 6, 2, 5, 3], 0));
}

#[test]
fn a_retry_goes_before_the_backlog_of_every_host() {
    let mut queue = Queue::new(Rig::direct("concurrency=1"), "aabca");
    queue.fail_and_come_back(0);
    for at in 1..6 {
        let woken = queue.end(queue.sent[at], status(200));
        queue.wake(woken);
    }
    assert_eq!((queue.sent, queue.waiters.waiting()), (vec![0, 1, 0, 2, 3, 4], 0));
}

#[test]
fn a_retry_whose_host_is_at_its_bound_holds_up_no_other_host() {
    let mut queue = Queue::new(Rig::direct("concurrency=2; host_concurrency=1"), "aaa");
    queue.fail_and_come_back(0);
    queue.arrive('b');
    let woken = queue.end(1, status(200));
    queue.wake(woken);
    assert_eq!(queue.sent, [0, 1, 3, 0]);
}

#[test]
fn a_newcomer_does_not_take_a_woken_calls_slot() {
    let mut queue = Queue::new(Rig::direct("concurrency=1"), "aa");
    let woken = queue.end(0, status(200));
    queue.arrive('b');
    queue.wake(woken);
    assert_eq!(queue.sent, [0, 1]);
}

#[test]
fn a_woken_call_that_leaves_passes_its_wake_up_on() {
    let mut queue = Queue::new(Rig::direct("concurrency=1"), "aaa");
    assert_eq!(queue.end(0, status(200)), Some(1));
    assert_eq!(queue.waiters.leave(&mut queue.calls[1].1), Some(2));
}

#[test]
fn a_host_at_its_own_bound_leaves_no_slot_idle() {
    let rig = Rig::direct("concurrency=4; hosts.b.host_concurrency=1");
    let mut queue = Queue::new(rig, "baccab");
    assert_eq!(queue.sent.len(), 4);
    let woken = queue.end(2, status(404));
    queue.wake(woken);
    assert_eq!(queue.sent, [0, 1, 2, 3, 4]);
}

#[test]
fn a_host_that_joins_while_others_are_passed_over_is_asked() {
    let mut queue = Queue::new(Rig::direct("concurrency=3; host_concurrency=1"), "abxab");
    let first = queue.end(2, status(200)).unwrap();
    let second = queue.ask(first);
    queue.arrive('c');
    queue.wake(second);
    assert_eq!(queue.sent, [0, 1, 2, 5]);
}

#[test]
fn a_host_that_leaves_while_others_are_passed_over_strands_no_one() {
    let mut queue = Queue::new(Rig::direct("concurrency=3; host_concurrency=1"), "abxabc");
    let first = queue.end(2, status(200)).unwrap();
    let second = queue.ask(first);
    let third = queue.waiters.leave(&mut queue.calls[first].1);
    queue.wake(third.or(second));
    assert_eq!(queue.sent, [0, 1, 2, 5]);
}
