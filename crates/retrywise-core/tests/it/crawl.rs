//! Callers that work through a list on the engine, woken only by their timers and by the queue.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use retrywise_core::*;

use crate::rig::*;

#[derive(Debug, Default)]
pub(crate) struct Crawled {
    pub(crate) pages: usize,
    pub(crate) credits: u64,
    /// The host and the time of each try.
    pub(crate) tries: Vec<(String, Duration)>,
    pub(crate) time: Duration,
    /// How often the gate was asked.
    pub(crate) steps: usize,
}

impl Crawled {
    pub(crate) fn times_of(&self, host: &str) -> Vec<Duration> {
        self.tries.iter().filter(|(it, _)| it == host).map(|&(_, at)| at).collect()
    }
}

impl Rig {
    /// Each caller asks once for a request, and goes on to the next whatever the answer.
    /// `site` gives the reply to a try that is sent at some time.
    pub(crate) fn crawl<'a>(
        self,
        list: impl IntoIterator<Item = &'a str>,
        callers: usize,
        mut site: impl FnMut(Duration) -> Reply,
    ) -> Crawled {
        self.crawl_hosts(list, callers, |_, at| site(at))
    }

    /// The same, where the reply depends on the host too.
    pub(crate) fn crawl_hosts<'a>(
        mut self,
        list: impl IntoIterator<Item = &'a str>,
        callers: usize,
        mut sites: impl FnMut(&str, Duration) -> Reply,
    ) -> Crawled {
        let (mut engine, mut crawled) = (Engine::new(&self.rules), Crawled::default());
        let fetch = |spec| Fetch::new(&self.rules, request(spec)).unwrap();
        let mut list = list.into_iter().map(fetch);
        let mut callers: Vec<_> = list.by_ref().take(callers).map(|it| (it, None, 0)).collect();
        // Each alarm names its caller and its step; one for an earlier step is out of date.
        let mut alarms: BinaryHeap<_> =
            (0..callers.len()).map(|id| Reverse((ms(0), id, 0))).collect();
        while let Some(Reverse((at, id, step))) = alarms.pop() {
            let ((fetch, reply, steps), now) = (&mut callers[id], Time::at(at));
            if step != *steps {
                continue;
            }
            (*steps, crawled.time) = (step + 1, at);
            crawled.steps += usize::from(reply.is_none());
            let (action, woken) = match reply.take().as_ref().map(Reply::outcome) {
                Some(seen) => engine.settle(fetch, fetch.judge(seen, now), &mut self.rng, now),
                None => engine.next(fetch, || id, now),
            };
            let wait = match action {
                Action::Send(_) => {
                    crawled.tries.push((fetch.request().host().to_owned(), at));
                    Some(reply.insert(sites(fetch.request().host(), at)).takes)
                }
                Action::Wait(hold) => hold.wait,
                Action::Stop(reason) => {
                    crawled.pages += usize::from(reason == Reason::Success);
                    crawled.credits += fetch.report().cost().credits;
                    list.next().map(|next| *fetch = next).map(|()| Duration::ZERO)
                }
            };
            alarms.extend(wait.map(|wait| Reverse((at + wait, id, step + 1))));
            alarms.extend(woken.map(|id| Reverse((at, id, callers[id].2))));
        }
        assert!(callers.iter().all(|(fetch, ..)| fetch.reason().is_some()));
        crawled
    }
}
