//! Reads the sitemaps that a job has fetched.
//!
//! A sitemap is a request like any other, so it is bought once, under the policy and the cap. Its
//! entries then join the running job, and its file is read as input by every later run that names it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::ops::ControlFlow;

use retrywise_core::secrets::{BLANK, blank_url, is_secret_header};
use retrywise_core::{Provider, Site};
use retrywise_input::{self as input, BadLine, InputError, Line, Note, Parts, Problem};
use url::Url;

use super::lastmod::LastmodSource;
use super::loader::Loader;
use super::pages::PageRow;
use crate::error::Error;
use crate::state::State;

/// The protocol allows two levels of sitemaps, and some sites use more. The limit stops endless
/// chains.
const MAX_DEPTH: u32 = 5;
const MAX_SITEMAPS: u64 = 100_000;
/// The most notes shown. A site's sitemaps tend to share their oddities.
const MAX_NOTES: usize = 20;
/// The base for relative links when a sitemap is only validated, and its entries are not used.
const ANY_BASE: &str = "https://sitemap.invalid/";

/// How the user's own input leads to a sitemap's entries.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Listing {
    /// How many fetched sitemaps are on the path.
    depth: u32,
    /// The path has a sitemap that no other shard fetches, so all the entries are this shard's.
    pub(super) is_unshared: bool,
}

/// The sitemaps that this run's input leads to, and that have not been read yet.
#[derive(Debug, Default)]
pub(super) struct Sitemaps {
    pub(super) named: HashMap<i64, Listing>,
    /// Pages that may turn out to be sitemaps. Only a body can tell, so they are bought as pages.
    suspects: HashMap<i64, Listing>,
}

impl Sitemaps {
    pub(super) fn name(&mut self, id: i64, listed_by: Listing) {
        self.named.insert(id, Listing { depth: listed_by.depth + 1, ..listed_by });
    }

    pub(super) fn suspect(&mut self, id: i64, listed_by: Listing) {
        self.suspects.insert(id, Listing { depth: listed_by.depth + 1, is_unshared: true });
    }

    pub(super) fn has(&self, id: i64) -> bool {
        self.is_named(id) || self.suspects.contains_key(&id)
    }

    pub(super) fn is_named(&self, id: i64) -> bool {
        self.named.contains_key(&id)
    }

    /// How many known sitemaps have not been read.
    pub(super) fn unread(&self) -> u64 {
        self.named.len() as u64
    }
}

/// Adds the entries of a request that has ended, if it is a sitemap of this run's input.
pub(super) fn read(loader: &mut Loader<'_>, id: i64) -> Result<(), Error> {
    let Sitemaps { named, suspects } = &mut loader.intake.sitemaps;
    let (named, suspect) = (named.remove(&id), suspects.remove(&id));
    let Some(listing) = named.or(suspect) else { return Ok(()) };
    let mut select =
        loader.db.prepare_cached("SELECT url, state, page, kept FROM listing WHERE id = ?")?;
    let (url, state, page, kept): (_, _, Option<i64>, Option<i64>) =
        select.query_row([id], |row| row.try_into())?;
    // A sitemap fails the checks that are meant for pages, and is then among the kept bodies.
    let body = if named.is_some() { page } else { kept.or(page) };
    let body = body.map(|body| PageRow::get(loader.db, body)).transpose()?;
    let is_a_sitemap = |body: &PageRow| {
        File::open(loader.setup.folder.join(&body.file)).is_ok_and(input::is_sitemap)
    };
    if named.is_none() && !body.as_ref().is_some_and(is_a_sitemap) {
        return Ok(());
    }
    let has_failed = named.is_some() && State::SET_ASIDE.contains(&state);
    StoredSitemap { id, listing, url, body, has_failed }.read(loader)
}

/// Whether a body may take the place of a sitemap's old copy. A maintenance page would take all of
/// the site's pages with it.
pub(crate) fn has_entries(body: impl Read) -> bool {
    let mut has_any = false;
    let read = input::read_sitemap(body, ANY_BASE, |line| {
        has_any |= line.entry.is_ok();
        ControlFlow::Continue(())
    });
    has_any && read.is_ok()
}

/// Whether a body is a sitemap from start to end, and so worth a place in the cache.
pub(crate) fn is_a_whole_sitemap(body: &[u8]) -> bool {
    let read = input::read_sitemap(body, ANY_BASE, |_| ControlFlow::Continue(()));
    matches!(read, Ok(_) | Err(InputError::Empty))
}

/// Whether a file is a sitemap as far as its first entry, or else is one with no entries.
pub(super) fn begins_as_a_sitemap(file: File) -> bool {
    let mut has_an_entry = false;
    let read = input::read_sitemap(&file, ANY_BASE, |line| {
        has_an_entry = line.entry.is_ok();
        if has_an_entry { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    let mut bytes = BufReader::new(&file);
    let mut is_blank = || {
        bytes.rewind().is_ok()
            && bytes.by_ref().bytes().map_while(Result::ok).all(|byte| byte.is_ascii_whitespace())
    };
    has_an_entry || matches!(read, Ok(_) | Err(InputError::Empty)) && !is_blank()
}

struct StoredSitemap {
    id: i64,
    listing: Listing,
    url: String,
    body: Option<PageRow>,
    has_failed: bool,
}

impl StoredSitemap {
    /// Adds the sitemap's entries. A fault in the file becomes an invalid line, and does not stop
    /// the job.
    fn read(&self, loader: &mut Loader<'_>) -> Result<(), Error> {
        let name = blank_url(&self.url);
        if self.has_failed {
            let note = Note::SitemapFailed { has_a_copy: self.body.is_some() };
            let has_room = loader.intake.loaded.notes.len() < MAX_NOTES;
            loader.intake.loaded.notes.extend(has_room.then(|| (Some(name.clone()), note)));
        }
        let Some(PageRow { file, final_url, at, .. }) = &self.body else { return Ok(()) };
        loader.start(&name, false)?;
        loader.listing = self.listing;
        loader.source = LastmodSource { sitemap: Some(self.id), at: *at };
        let path = loader.setup.folder.join(file);
        let body = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let problem = format!("{file} is gone; --resend lost fetches it again");
                return Ok(loader.add_invalid(1, &name, &problem).map(drop)?);
            }
            opened => opened.map_err(|cause| Error::Unreadable { path, cause })?,
        };
        loader.intake.loaded.sitemaps += 1;
        let limits = EntryLimits {
            site: site_of(&self.url),
            sends_secrets: has_secrets(&loader.setup.plan.defaults, loader.setup.rules.provider()),
            may_name_sitemaps: self.listing.depth < MAX_DEPTH
                && loader.intake.loaded.sitemaps + loader.intake.sitemaps.unread() < MAX_SITEMAPS,
        };
        let notes = loader.intake.loaded.notes.len().max(MAX_NOTES);
        // The stored final URL has lost any login, which the pages may need.
        let base = final_url.as_ref().filter(|url| !url.contains(&format!("{BLANK}@")));
        let base = base.unwrap_or(&self.url);
        let read = loader
            .add_all(|each| input::read_sitemap(body, base, each), |line| limits.vet(line))?;
        loader.intake.loaded.notes.truncate(notes);
        match read {
            Ok(()) => drop(loader.intake.lastmods.whole.insert(self.id)),
            Err(InputError::Empty) => {}
            Err(error) => drop(loader.add_invalid(1, &name, &format!("{error} (see {file})"))?),
        }
        Ok(())
    }
}

/// Limits on what a fetched sitemap may add to the job, since the site wrote it and the user has
/// not seen it.
struct EntryLimits {
    site: Option<Site>,
    sends_secrets: bool,
    may_name_sitemaps: bool,
}

impl EntryLimits {
    fn vet(&self, line: &mut Line) {
        let Ok(entry) = &line.entry else { return };
        let problem = match site_of(&entry.url) {
            _ if entry.parts.is_sitemap && !self.may_name_sitemaps => Problem::EndlessSitemaps,
            site if site == self.site => return,
            Some(Site::Domain(_)) if !self.sends_secrets => return,
            _ => Problem::OtherSite,
        };
        line.entry = Err(BadLine::new(&entry.url, problem));
    }
}

fn site_of(url: &str) -> Option<Site> {
    Site::of(&Url::parse(url).ok()?)
}

fn has_secrets(Parts { headers, params, .. }: &Parts, provider: Provider) -> bool {
    headers.iter().any(|(name, _)| is_secret_header(name))
        || params.iter().any(|(name, _)| provider.is_secret_param(name))
}
