//! The records of one account, in memory.

use hashbrown::HashMap;

use super::{AccountRecord, HostRecord, Records};
use crate::policy::Rules;
use crate::profile::HostKey;
use crate::types::Time;

/// The records of one account and its hosts, in bounded memory. Put it behind a lock to share it.
#[derive(Clone, Debug)]
pub struct RecordTable {
    account: AccountRecord,
    /// Boxed, or the table's spare room and each doubling of it would outweigh the records.
    hosts: HashMap<HostKey, Box<HostRecord>>,
    max_hosts: usize,
}

impl RecordTable {
    /// An account that has done nothing yet.
    pub fn new(rules: &Rules) -> Self {
        let max_hosts = rules.overall().limits.hosts as usize;
        Self { account: AccountRecord::default(), hosts: HashMap::new(), max_hosts }
    }

    /// The account's record.
    pub fn account(&mut self) -> &mut AccountRecord {
        &mut self.account
    }

    /// The records for a call to this host.
    pub fn records(&mut self, host: HostKey, now: Time) -> Records<'_> {
        if self.hosts.len() >= self.max_hosts && !self.hosts.contains_key(&host) {
            self.evict(now);
        }
        Records { account: &mut self.account, host: self.hosts.entry(host).or_default() }
    }

    /// Lowers the bound that `limits.hosts` sets.
    pub fn remember_at_most(&mut self, hosts: usize) {
        self.max_hosts = self.max_hosts.min(hosts);
    }

    /// How many hosts are remembered.
    pub fn hosts(&self) -> usize {
        self.hosts.len()
    }

    /// Forgets a tenth of the hosts at once, which keeps the cost per host constant.
    /// The longest idle go first, and those that are paused or parked last.
    fn evict(&mut self, now: Time) {
        let ranks = self.hosts.iter().map(|(&key, host)| (host.is_held(now), host.last_try, key));
        let mut ranked: Vec<_> = ranks.collect();
        let (below, &mut cut, _) = ranked.select_nth_unstable(self.hosts.len() / 10);
        // Held hosts are spared, unless the idle are so few that this would soon run again.
        let idle = below.iter().chain([&cut]).filter(|&&(held, ..)| !held).count();
        let spares_held = idle > self.hosts.len() / 1000;
        for &(held, _, key) in below.iter().chain([&cut]) {
            if !(held && spares_held) {
                self.hosts.remove(&key);
            }
        }
    }
}
