//! The robots.txt of each origin that a link leads to. Each is a request of the job, as a sitemap is.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::time::Duration;

use retrywise_core::Robots;
use retrywise_core::secrets::blank_url;
use retrywise_input::RowParts;
use rusqlite::Connection;
use url::Url;

use super::Setup;
use super::due::Named;
use super::loader::Loader;
use crate::error::Error;
use crate::state::State;

#[derive(Default)]
pub(super) struct RobotsFiles {
    by_address: HashMap<String, RobotsFile>,
    /// The addresses of the files that are being fetched, by request id.
    awaited: HashMap<i64, String>,
    /// The requests for files whose copies are too old. They are refetched if the run fetches
    /// anything.
    pub(super) outdated: Vec<i64>,
    /// The crawl delays, by host.
    delays: HashMap<String, Duration>,
}

struct RobotsFile {
    host: String,
    /// None until the site has answered.
    rules: Option<Robots>,
    /// The pages that link to this origin, and wait for its rules.
    waiting: Vec<i64>,
}

/// What a robots.txt says of a link.
pub(super) enum Permission {
    Allowed,
    Forbidden,
    /// The file has not come yet. The link's page is visited again once it has.
    Unknown,
}

impl RobotsFiles {
    pub(super) fn crawl_delay(&self, host: &str) -> Option<Duration> {
        self.delays.get(host).copied()
    }

    pub(super) fn is_awaited(&self, request: i64) -> bool {
        self.awaited.contains_key(&request)
    }

    pub(super) fn awaits_any(&self) -> bool {
        !self.awaited.is_empty()
    }

    /// The address of a robots.txt that links are still waiting for.
    pub(super) fn first_unknown(&self) -> Option<String> {
        let unknown = self.by_address.iter().filter(|(_, file)| !file.waiting.is_empty());
        unknown.map(|(address, _)| blank_url(address)).min()
    }

    /// Reads the robots.txt that this ended request fetched, if it is such a request. Returns the
    /// pages that waited for it.
    pub(super) fn read(
        &mut self,
        db: &Connection,
        setup: &Setup,
        request: i64,
    ) -> rusqlite::Result<Vec<i64>> {
        let Some(address) = self.awaited.remove(&request) else { return Ok(Vec::new()) };
        let Some(file) = self.by_address.get_mut(&address) else { return Ok(Vec::new()) };
        let Some(rules) = StoredRobots::of(db, request)?.rules(setup) else {
            return Ok(Vec::new());
        };
        self.delays.extend(rules.crawl_delay().map(|delay| (file.host.clone(), delay)));
        file.rules = Some(rules);
        Ok(std::mem::take(&mut file.waiting))
    }
}

/// Asks the robots.txt of a link's origin, which is fetched with the link's own `parts` if need be.
pub(super) fn ask(
    loader: &mut Loader<'_>,
    link: &Url,
    parts: &RowParts,
    page: i64,
) -> Result<Permission, Error> {
    let Some(address) = Robots::address_for(link) else { return Ok(Permission::Forbidden) };
    if !loader.intake.crawl.robots.by_address.contains_key(&address) {
        add(loader, &address, &RowParts { is_sitemap: true, ..parts.clone() })?;
    }
    Ok(match loader.intake.crawl.robots.by_address.get_mut(&address) {
        Some(RobotsFile { rules: Some(rules), .. }) if rules.allow(link) => Permission::Allowed,
        Some(RobotsFile { rules: None, waiting, .. }) => {
            waiting.extend((waiting.last() != Some(&page)).then_some(page));
            Permission::Unknown
        }
        _ => Permission::Forbidden,
    })
}

/// Loads the job's copy of a robots.txt, and makes its request due if there is no copy.
fn add(loader: &mut Loader<'_>, address: &str, parts: &RowParts) -> Result<(), Error> {
    let (db, setup) = (loader.db, loader.setup);
    let Ok(request) = loader.request(address, parts)? else { return Ok(()) };
    let (id, is_new) = loader.find_or_insert(0, &request, parts)?;
    if is_new {
        db.prepare_cached("UPDATE requests SET is_robots = 1 WHERE id = ?")?.execute([id])?;
    }
    let intake = &mut *loader.intake;
    intake.seen.insert(id);
    let files = &mut intake.crawl.robots;
    let file = RobotsFile { host: request.host().to_owned(), rules: None, waiting: Vec::new() };
    files.by_address.insert(address.to_owned(), file);
    files.awaited.insert(id, address.to_owned());
    files.read(db, setup, id)?;

    let (named, copy) = (Named::read(db, id)?, StoredRobots::of(db, id)?);
    let is_known = files.by_address[address].rules.is_some();
    let due = match named.due(db, setup)? {
        // An uncertain request may have been paid for, so only `--resend` buys it again.
        None if !is_known && copy.state != State::Uncertain => Some(named.as_a_refresh(db, 0)?),
        due => due,
    };
    let is_outdated = setup.began.abs_diff(copy.ended) > Robots::CURRENT_FOR.as_millis() as u64;
    if due.is_some() || is_known && is_outdated {
        files.awaited.insert(id, address.to_owned());
    }
    match due {
        Some(due) => intake.take(db, setup, &named, due)?,
        None => files.outdated.extend((is_known && is_outdated).then_some(id)),
    }
    Ok(())
}

/// What the job has of a robots.txt.
struct StoredRobots {
    state: State,
    status: Option<u16>,
    ended: i64,
    file: Option<String>,
}

impl StoredRobots {
    fn of(db: &Connection, request: i64) -> rusqlite::Result<Self> {
        let mut select = db.prepare_cached(
            "SELECT state, requests.status, coalesce(ended, 0), file
             FROM requests LEFT JOIN pages ON pages.id = page WHERE requests.id = ?",
        )?;
        let (state, status, ended, file) = select.query_row([request], |row| row.try_into())?;
        Ok(Self { state, status, ended, file })
    }

    /// The site's rules. An old copy is used if its refresh has failed.
    fn rules(&self, setup: &Setup) -> Option<Robots> {
        let refusal = self.status.filter(|_| self.state == State::Rejected);
        refusal.and_then(Robots::after_a_refusal).or_else(|| {
            let (file, mut bytes) =
                (File::open(setup.folder.join(self.file.as_ref()?)), Vec::new());
            file.ok()?.take(Robots::MOST_BYTES).read_to_end(&mut bytes).ok()?;
            Some(Robots::parse(&bytes))
        })
    }
}
