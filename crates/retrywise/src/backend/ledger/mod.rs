//! A ledger: one SQLite file through which the processes of a machine share their accounts' records.

mod book;
mod connection;
mod file;
mod tidy;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use etcetera::BaseStrategy;
use retrywise_core::{LedgerSetting, Rules, Time};

pub use self::book::{Book, BookError, Entry};
use self::connection::Connection;
use super::shared::{Connected, Keys, Membership, Outage, Place, Queued, Shared};
use super::{Opened, Store};
use crate::cache::Warn;
use crate::transport::Meter;

/// A ledger that is opened, and made if need be, when an account is first kept in it.
pub struct Ledger {
    file: Arc<File>,
    is_unasked: bool,
    shared: OnceLock<Shared>,
}

struct File {
    path: PathBuf,
    warn: Warn,
    is_a_servers: bool,
}

impl Ledger {
    /// Its name in a folder that is given for it, such as the state folder or Scrapy's `JOBDIR`.
    pub const FILE_NAME: &str = "ledger.sqlite";

    /// The ledger that these rules name. If they leave it open, there is one in the user's state
    /// folder for any cap that has a period, and for any cap at all of a `server`, which may be
    /// started again at any time. `warn` is told when a count starts from 0.
    pub fn of(
        rules: &Rules,
        is_a_server: bool,
        warn: impl Fn(&str) + Send + Sync + 'static,
    ) -> Option<Self> {
        let must_last = rules.has_a_cap_with_a_period() || is_a_server && rules.has_a_cap();
        let (path, is_unasked) = match rules.ledger() {
            LedgerSetting::File(file) => (retrywise_cache::folder(file), false),
            LedgerSetting::Auto if must_last => (Self::default_path(), true),
            LedgerSetting::Auto | LedgerSetting::Off => return None,
        };
        let file = File { path, warn: Warn(Arc::new(warn)), is_a_servers: is_a_server };
        Some(Self { file: file.into(), is_unasked, shared: OnceLock::new() })
    }

    /// The ledger in this file, for a process whose user knows of it.
    pub fn at(path: PathBuf) -> Self {
        let file = File { path, warn: Warn(Arc::new(|_| ())), is_a_servers: false };
        Self { file: file.into(), is_unasked: false, shared: OnceLock::new() }
    }

    /// The one in the user's state folder. It is empty for a user with no home.
    pub fn default_path() -> PathBuf {
        let Ok(folders) = etcetera::choose_base_strategy() else { return PathBuf::new() };
        folders
            .state_dir()
            .unwrap_or_else(|| folders.data_dir())
            .join("retrywise")
            .join(Self::FILE_NAME)
    }

    /// The accounts of these rules, for a driver that waits for each step. It blocks.
    pub fn join(&self, rules: &Rules, secrets: &[String]) -> Membership {
        let meters: Vec<_> = secrets.iter().map(|_| Meter::default()).collect();
        self.membership(rules, secrets, &meters)
    }

    fn membership(&self, rules: &Rules, secrets: &[String], meters: &[Meter]) -> Membership {
        let shared =
            self.shared.get_or_init(|| Shared::start(self.file.clone(), self.file.connect()));
        Membership::new(shared, keys(rules, secrets), meters)
    }

    /// What tells each of these accounts from any other in a ledger, and gives nothing away.
    pub(crate) fn tags(rules: &Rules, secrets: &[String]) -> impl Iterator<Item = String> + use<> {
        keys(rules, secrets).into_iter().map(|keys| keys.tag)
    }
}

fn keys(rules: &Rules, secrets: &[String]) -> Vec<Keys> {
    // An adapter's proxy comes with each request, and a proxy's URL may change with each session.
    let is_any_proxy = !rules.provider().is_api() && rules.named_accounts().is_empty();
    let mut keys = Keys::of(rules, if is_any_proxy { const { &[String::new()] } } else { secrets });
    let mut tags = HashSet::new();
    // Two accounts of one policy may differ only in their settings.
    for keys in keys.iter_mut().filter(|keys| !tags.insert(keys.tag.clone())) {
        keys.tag = Keys::tag(keys.rules.provider(), &format!("{}\n{}", keys.tag, keys.name));
    }
    keys
}

impl Store for Ledger {
    fn open(&self, rules: &Rules, secrets: &[String], meters: &[Meter]) -> Opened {
        Ok(Box::new(Queued::new(self.membership(rules, secrets, meters), rules)))
    }

    fn is_unasked(&self) -> bool {
        self.is_unasked
    }
}

impl Place for File {
    fn connect(&self) -> Connected {
        if file::make(&self.path)? {
            let path = self.path.display();
            (self.warn.0)(&format!(
                "started a ledger at {path}, which counts spend from 0 and from one process to the \
                 next. `retrywise ledger {path}` shows the count, `retrywise ledger set` corrects \
                 it, and the setting ledger = \"none\" turns this off"
            ));
        }
        // Any caller can show a server a new key.
        let on_a_new_account = (!self.is_a_servers).then(|| self.warn.clone());
        Ok((
            Box::new(Connection::open(self.path.clone(), on_a_new_account)?),
            retrywise_cache::now(),
        ))
    }

    fn describe(&self, outage: &Outage) -> String {
        format!("the ledger {} {outage}", self.path.display())
    }

    fn ledger(&self) -> Option<&Path> {
        Some(&self.path)
    }
}

fn seconds(time: Time) -> u64 {
    time.since(Time::default()).as_secs()
}
