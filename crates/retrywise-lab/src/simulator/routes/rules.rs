//! The usual ways to choose a tier, as baselines. Each can tell junk from a page, and from a
//! product that is sold out or withdrawn.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use crate::simulator::Setup;
use crate::{Account, Order, Problem, Tally, Target, Tier};

/// More than anyone allows, so that the bills are for the same pages.
const MOST_TRIES: u32 = 20;
const TOP: usize = Tier::LADDER.len() - 1;

/// A URL's last try, which gave no page.
#[derive(Clone, Copy)]
struct Failed {
    step: usize,
    was_blocked: bool,
}

#[derive(Clone, Copy)]
pub(super) enum TierRule {
    /// Is told what each URL needs.
    Known,
    Dearest,
    /// Starts every URL at the bottom, and goes up a step after each block.
    Climb,
    /// That of Crawlee's tiered proxies: a host moves to a neighbouring tier with fewer recent errors.
    Crawlee,
}

/// What Crawlee keeps for one host.
#[derive(Default)]
struct Scores {
    current: usize,
    errors: [u32; Tier::LADDER.len()],
}

impl Scores {
    fn next_step(&mut self, last: Option<Failed>) -> usize {
        const ERROR: u32 = 10;
        let Self { current, errors } = self;
        if let Some(last) = last {
            errors[last.step] += ERROR;
        }
        for (_, score) in errors.iter_mut().enumerate().filter(|(step, _)| step != current) {
            *score = score.saturating_sub(1);
        }
        let own = errors[*current];
        let below = current.checked_sub(1).map_or(u32::MAX, |step| errors[step]);
        let above = errors.get(*current + 1).copied().unwrap_or(u32::MAX);
        if above < own && above < below {
            *current += 1;
        } else if below <= own {
            *current -= 1;
        }
        *current
    }
}

/// Fetches the list with the setup's clients. All tries take as long, so they end in order.
pub(super) fn run(rule: TierRule, setup: &Setup, urls: &[String]) -> Tally {
    let (mut account, now) = (Account::new(setup.model(), setup.clients), Duration::ZERO);
    let mut fresh = urls.iter().map(|url| (url, 0, None::<Failed>));
    let mut ready: VecDeque<_> = fresh.by_ref().take(setup.clients as usize).collect();
    let (mut in_flight, mut scores) = (VecDeque::new(), HashMap::<_, Scores>::new());
    loop {
        while let Some((url, tries, last)) = ready.pop_front() {
            let host = url.split('/').nth(2).unwrap_or_default();
            let target = Target { url, host, tier: Tier::Basic };
            let step = match rule {
                TierRule::Known => {
                    let guard = setup.model().guard(target);
                    Tier::LADDER.into_iter().take_while(|&tier| !guard.admits(tier)).count()
                }
                TierRule::Dearest => TOP,
                TierRule::Climb => {
                    last.map_or(0, |last| (last.step + usize::from(last.was_blocked)).min(TOP))
                }
                TierRule::Crawlee => scores.entry(host).or_default().next_step(last),
            };
            let order = Order::at(Tier::LADDER[step], target);
            let flight = account.admit(order, now).expect("each client has a slot, and credits");
            in_flight.push_back((url, tries + 1, step, flight));
        }
        let Some((url, tries, step, flight)) = in_flight.pop_front() else {
            return account.bill(now).total;
        };
        let answer = flight.answer();
        account.finish(flight, false, now);
        if answer.is_final() || tries == MOST_TRIES {
            ready.extend(fresh.next());
        } else {
            let was_blocked = answer.junk.is_some() || answer.problem == Some(Problem::BLOCKED);
            ready.push_back((url, tries, Some(Failed { step, was_blocked })));
        }
    }
}
