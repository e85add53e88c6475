//! One fetch of a client, from the cache's answer to the last try.

use std::process;
use std::sync::Arc;
use std::time::Duration;

use retrywise_cache::{Entry, Look};
use retrywise_core::{
    Action, Cookies, Endpoint, Hold, Page, Reason, Report, Scheduler, Stored, Verdict, Wire,
};

use crate::judge::Linked;
use crate::{Checked, Client};

/// Each method that can free another fetch returns its waker, for the driver to call.
pub struct Fetch<W: Clone> {
    /// Whose it is.
    pub client: Arc<Client<W>>,
    /// A schedule puts its own copy here for each turn.
    pub core: retrywise_core::Fetch,
    /// A schedule has the waits for more than a slot, so the driver's loop stops at one.
    pub is_scheduled: bool,
    /// The wait at which that loop must stop.
    pub left_at: Option<Hold>,
    /// Whether the last try's answer takes the place of an earlier one.
    pub replaces_answer: bool,
    /// On the try in flight, once it is judged.
    pub(crate) verdict: Option<Verdict>,
    pub(crate) linked: Option<Linked>,
    entry: Option<Box<Entry>>,
    found: Option<Box<Stored>>,
    process: u32,
}

impl<W: Clone> Fetch<W> {
    /// For a fetch that has not been run.
    pub fn new(client: Arc<Client<W>>, core: retrywise_core::Fetch) -> Self {
        Self {
            client,
            core,
            is_scheduled: false,
            left_at: None,
            replaces_answer: true,
            verdict: None,
            linked: None,
            entry: None,
            found: None,
            process: process::id(),
        }
    }

    /// The endpoint and the proxy of the next try.
    pub fn connection(&self) -> &(Endpoint, Option<String>) {
        &self.client.connections[self.core.account()]
    }

    /// What is sent next. Any part may hold a key.
    pub fn wire(&self) -> Wire {
        match &self.linked {
            Some(linked) => linked.download.wire().clone(),
            None => self.connection().0.wire(self.core.request()),
        }
    }

    /// A page from the cache to [`serve`](Self::serve), a wait for another caller, or for a miss
    /// neither. `proxy` is the driver's own, for an account that has none.
    pub fn look(
        &mut self,
        proxy: Option<&str>,
        cookies: Cookies,
    ) -> (Option<&Page>, Option<Duration>) {
        self.entry = self.entry.take().or_else(|| {
            let proxies = self.client.connections.iter().map(|(_, own)| own.as_deref().or(proxy));
            let scope = self.client.scope.clone().with_proxies(proxies).with_cookies(cookies);
            self.client.cache()?.entry(&self.core, &scope).map(Box::new)
        });
        self.found = None;
        match self.entry.as_mut().map(|entry| entry.look()) {
            Some(Look::Found(stored)) => (Some(&self.found.insert(stored).page), None),
            Some(Look::Wait(wait)) => (None, Some(wait)),
            Some(Look::Miss) | None => (None, None),
        }
    }

    /// Ends it with the page that was found last.
    pub fn serve(&mut self) {
        if let Some((entry, stored)) = self.entry.take().zip(self.found.take()) {
            self.core.serve(&stored);
            entry.count_hit(&stored);
        }
    }

    /// As [`Entry::finish`], unless it has only left. The answer is asked for only if there is a
    /// use for it.
    pub fn finish(&mut self, answer: impl FnOnce() -> Option<Page>) {
        if let Some(entry) = self.entry.take().filter(|_| self.core.reason().is_some()) {
            entry.finish(&self.core.report(), answer());
        }
    }

    /// Says what to do now. `waker` is used if it has to join the queue.
    pub fn next(&mut self, waker: impl FnOnce() -> W) -> (Action, Option<W>) {
        if let Some(linked) = &self.linked {
            return (linked.download.next(self.client.now()), None);
        }
        let (action, freed) =
            self.client.lock().records.next(&mut self.core, waker, self.client.now());
        (self.noted(action), freed)
    }

    /// Ends the judged try, as a bad page if a rule of the user's has rejected it, and says to wait
    /// or to stop.
    pub fn settle(&mut self, rejected_by: Option<String>) -> Checked<(Action, Option<W>)> {
        let verdict = self.verdict.take().ok_or("no try has been judged")?;
        let verdict = rejected_by.into_iter().fold(verdict, |verdict, rule| verdict.reject(rule));
        (self.replaces_answer, self.linked) = (self.core.replaces_answer(&verdict), None);
        let (action, freed) =
            self.client.lock().records.settle(&mut self.core, verdict, self.client.now());
        Ok((self.noted(action), freed))
    }

    /// The verdict on the last try that has ended.
    pub fn last(&self) -> Option<&Verdict> {
        self.core.tries().next_back().map(|last| &last.verdict)
    }

    /// One of its reports in words, with how a ledger's count stands if that has ended it.
    pub fn in_words(&self, report: &Report) -> String {
        let shared = (report.reason() == Reason::SpendCap).then(|| self.client.lock());
        match shared.as_ref().and_then(|shared| shared.records.ledger()) {
            Some(ledger) => format!("{report} [{}]", ledger.explain_the_cap(&self.client.rules)),
            None => report.to_string(),
        }
    }

    /// Gives back whatever it holds.
    pub fn leave(&mut self) -> Option<W> {
        (self.entry, self.found, self.linked) = (None, None, None);
        let holds = self.core.waiter().is_taken() || self.core.is_in_flight();
        // In a forked child, what the fetch holds is the parent's.
        if !holds || self.process != process::id() {
            return None;
        }
        self.client.lock().records.leave(&mut self.core, self.client.now())
    }

    fn noted(&mut self, action: Action) -> Action {
        self.left_at = match action {
            Action::Wait(hold) if self.is_scheduled && Scheduler::leaves(&hold) => Some(hold),
            _ => None,
        };
        action
    }
}
