//! What one client's fetches share.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Instant;
use std::{mem, process};

use retrywise::internal::{Ledger, Membership, Sharing};
use retrywise_cache::Cache;
use retrywise_core::secrets::Secrets;
use retrywise_core::{
    Cost, Endpoint, Engine, LedgerSetting, Queues, Rules, Scope, Spent, Time, Usage,
};
use tempfile::TempDir;

use crate::Checked;
use crate::records::Records;

/// A provider, a policy, and the state that its fetches share.
pub struct Client<W: Clone> {
    /// The policy in force.
    pub rules: Rules,
    /// Each endpoint and its proxy's URL, in the order of [`Rules::accounts`].
    pub connections: Vec<(Endpoint, Option<String>)>,
    /// Those of every account.
    pub secrets: Secrets,
    pub(crate) scope: Scope,
    /// What its user should be told at the start.
    notices: Vec<String>,
    started: (Instant, Time),
    has_a_ledger: AtomicBool,
    shared: Mutex<Shared<W>>,
}

pub(crate) struct Shared<W> {
    pub(crate) records: Records<W>,
    cache: Option<Cache>,
    process: u32,
    /// The ledger through which a capped client shares its count with its forked workers,
    family: Option<Family>,
    /// and its folder, which the process that made it removes.
    folder: Option<TempDir>,
}

#[derive(Clone)]
struct Family {
    file: PathBuf,
    /// By each account as of the last fork, in case the file has gone with its maker.
    spent: Vec<Cost>,
}

impl<W: Clone> Client<W> {
    /// `key` and `base_url` are for the rules' own provider. `read` reads an environment variable.
    pub fn new(
        rules: Rules,
        key: Option<&str>,
        base_url: Option<&str>,
        read: impl Fn(&str) -> Option<String>,
    ) -> Checked<Self> {
        let provider = rules.provider();
        if !provider.is_api() {
            rules.require_no_routes()?;
        }
        let connections = if rules.named_accounts().is_empty() {
            let key = key.map(str::to_owned).or_else(|| read(provider.key_variable()?));
            vec![(rules.endpoint(key.as_deref(), base_url)?, None)]
        } else if base_url.is_some() {
            let problem = "the policy has accounts, so each has its own address; give base_url \
                           there, and leave out the base URL here";
            return Err(problem.into());
        } else {
            let given = key.map(|key| (provider, key));
            let named = rules.named_accounts().iter().map(|account| account.connect(&read, given));
            named.collect::<Result<_, _>>()?
        };
        let mut secrets = Secrets::default();
        for (endpoint, proxy) in &connections {
            secrets.extend(endpoint.secrets());
            proxy.iter().for_each(|url| secrets.add_url(url));
        }
        let scope = Scope::of(connections.iter().map(|(endpoint, _)| endpoint));
        let (tell, told) = mpsc::channel();
        let ledger = Ledger::of(&rules, false, move |notice| drop(tell.send(notice.to_owned())));
        let mut client = Self {
            shared: Shared::new(&rules, Records::Own(Engine::new(&rules))).into(),
            rules,
            connections,
            secrets,
            scope,
            notices: Vec::new(),
            started: (Instant::now(), retrywise_cache::now()),
            has_a_ledger: false.into(),
        };
        if let Some(ledger) = ledger {
            let membership = client.join(&ledger, &[]);
            if let Sharing::CutOff(why) = membership.sharing() {
                return Err(why.into());
            }
            client.lock().records = Records::InALedger(membership, Queues::new(&client.rules));
        }
        client.notices.extend(told.try_iter());
        Ok(client)
    }

    /// The time of day at the start, advanced by the monotonic clock. The processes of a ledger
    /// have only the time of day in common.
    pub fn now(&self) -> Time {
        match self.has_a_ledger.load(Relaxed) {
            true => retrywise_cache::now(),
            false => self.started.1 + self.started.0.elapsed(),
        }
    }

    /// Where the key of each provider file goes, the first time that this process uses it, and
    /// where a new ledger is.
    pub fn announcements(&self, has_its_own_key: bool) -> Vec<String> {
        let endpoints = self.connections.iter().map(|(endpoint, _)| endpoint);
        [self.rules.announcements(endpoints, has_its_own_key), self.notices.clone()].concat()
    }

    /// The accounts at a glance, and how many fetches wait for a slot.
    pub fn usage(&self) -> (Usage, usize) {
        let records = &mut self.lock().records;
        (records.usages(self.now()).into_iter().sum(), records.queues().waiting())
    }

    /// Python uses it with the GIL held, so that no fork comes in the middle of a transaction.
    pub fn cache(&self) -> Option<Cache> {
        self.lock().cache.clone()
    }

    /// Closes its files until their next use, as SQLite's connections must not cross a fork. A cap
    /// that was this process's own moves to a ledger, or each worker would spend all of it.
    pub fn prepare_to_fork(&self) -> Checked<()> {
        let shared = &mut *self.lock();
        shared.cache.iter().for_each(Cache::close);
        let is_alone = shared.records.ledger().is_none();
        if shared.family.is_some()
            || is_alone && self.rules.has_a_cap() && *self.rules.ledger() == LedgerSetting::Auto
        {
            // The ledger will not know the tries in flight, so they count as spent.
            let usages = shared.records.usages(self.now()).into_iter();
            let spent = usages.map(|usage| {
                usage.spent + Cost::new(0, if is_alone { usage.reserved } else { 0 }, 0)
            });
            let file = match &shared.family {
                Some(family) => family.file.clone(),
                None => shared
                    .folder
                    .insert(TempDir::with_prefix("retrywise-")?)
                    .path()
                    .join(Ledger::FILE_NAME),
            };
            let family = shared.family.insert(Family { file, spent: spent.collect() });
            if is_alone {
                let queues = mem::replace(shared.records.queues(), Queues::new(&self.rules));
                shared.records = Records::InALedger(self.join_family(family), queues);
            }
        }
        shared.records.ledger().inspect(|ledger| ledger.close());
        Ok(())
    }

    /// No Python code runs while this is held, so the GIL keeps a fork from inheriting it locked.
    pub(crate) fn lock(&self) -> MutexGuard<'_, Shared<W>> {
        let mut shared = self.shared.lock().unwrap_or_else(PoisonError::into_inner);
        if shared.process != process::id() {
            let own = Shared {
                family: shared.family.clone(),
                ..Shared::new(&self.rules, self.inherit(&mut shared))
            };
            // Dropping its wakers could run Python code, and its files and threads are the parent's.
            mem::forget(mem::replace(&mut *shared, own));
        }
        shared
    }

    /// The parent's calls will never end in a forked child. Only what it had spent carries over.
    fn inherit(&self, parents: &mut Shared<W>) -> Records<W> {
        let membership =
            match (&parents.family, parents.records.ledger().and_then(Membership::ledger)) {
                (Some(family), _) => self.join_family(family),
                (None, Some(file)) => self.join(&Ledger::at(file.to_owned()), &[]),
                (None, None) => {
                    let mut engine = Engine::new(&self.rules);
                    let usages = parents.records.usages(self.now()).into_iter().enumerate();
                    usages.for_each(|(account, usage)| engine.spend(account, usage.spent));
                    return Records::Own(engine);
                }
            };
        Records::InALedger(membership, Queues::new(&self.rules))
    }

    fn join_family(&self, Family { file, spent }: &Family) -> Membership {
        self.join(&Ledger::at(file.clone()), spent)
    }

    /// Each account has `spent` at least this much.
    fn join(&self, ledger: &Ledger, spent: &[Cost]) -> Membership {
        let connections = self.connections.iter();
        let secrets =
            connections.map(|(endpoint, proxy)| endpoint.account_secret(proxy.as_deref()));
        let membership = ledger.join(&self.rules, &secrets.collect::<Vec<_>>());
        for (account, &cost) in spent.iter().enumerate() {
            membership.spent_before(account, [Spent { cost, ..Spent::default() }; 2]);
        }
        membership.refresh();
        self.has_a_ledger.store(true, Relaxed);
        membership
    }
}

impl<W: Clone> Drop for Client<W> {
    fn drop(&mut self) {
        let shared = self.shared.get_mut().unwrap_or_else(PoisonError::into_inner);
        if shared.process != process::id() {
            // A child that never used it must not remove its parent's ledger, or wait for its thread.
            let unused = Shared::new(&self.rules, Records::Own(Engine::new(&self.rules)));
            mem::forget(mem::replace(shared, unused));
        }
    }
}

impl<W: Clone> Shared<W> {
    fn new(rules: &Rules, records: Records<W>) -> Self {
        Self {
            records,
            cache: Cache::of(rules),
            process: process::id(),
            family: None,
            folder: None,
        }
    }
}
