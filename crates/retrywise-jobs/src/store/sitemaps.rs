//! Reads the sitemaps that a job has fetched.
//!
//! A sitemap is a request like any other, so it is bought once, under the policy and the cap. Its
//! file is then read as input by every run that names it.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::ops::ControlFlow;
use std::path::Path;

use public_suffix::{DEFAULT_PROVIDER, EffectiveTLDProvider};
use retrywise_core::Provider;
use retrywise_core::secrets::{BLANK, blank_url, is_secret_header};
use retrywise_input::{self as input, BadLine, Fields, InputError, Line, Note, Problem};
use rusqlite::{Connection, OptionalExtension};
use url::Url;

use super::loader::Loader;
use super::refresh::Due;
use crate::error::Error;
use crate::state::State;

/// The protocol has two levels and some sites more. Only a site that makes them up has no end.
const MAX_DEPTH: u32 = 5;
const MAX_SITEMAPS: u64 = 100_000;
/// A site's sitemaps tend to share their oddities, which need not be told for each.
const MAX_NOTES: usize = 20;
/// For relative links, where a sitemap is only checked and none of its entries is used.
const ANY_BASE: &str = "https://sitemap.invalid/";

/// A sitemap that the input has named.
#[derive(Debug)]
pub(super) struct Sitemap {
    pub(super) id: i64,
    pub(super) listing: Listing,
}

/// How the user's own input leads to a sitemap's entries.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Listing {
    /// Through how many fetched sitemaps.
    depth: u32,
    /// Through one that no other shard fetches, so that all of the entries are this shard's.
    pub(super) is_unshared: bool,
}

impl Listing {
    pub(super) fn deeper(self) -> Self {
        Self { depth: self.depth + 1, ..self }
    }
}

/// A page that may turn out to be a sitemap. Only its body can tell, so it is bought as a page.
#[derive(Debug)]
pub(super) struct Suspect {
    listing: Listing,
    /// The checksum of the body that was last looked at.
    looked_at: Option<i64>,
}

impl Suspect {
    pub(super) fn new(listed_by: Listing) -> Self {
        Self { listing: Listing { is_unshared: true, ..listed_by.deeper() }, looked_at: None }
    }
}

/// Reads what earlier runs have fetched, and leaves unread what is still to be fetched.
pub(super) fn read_stored(loader: &mut Loader<'_>, folder: Option<&Path>) -> Result<(), Error> {
    read_named(loader, folder)?;
    folder.map(|folder| read_suspects(loader, folder)).transpose()?;
    // As a page does, a sitemap stays in the job when the input no longer names it.
    let select = "SELECT id FROM requests WHERE state = 'pending'
                  AND lane IN (SELECT id FROM lanes WHERE tier < 0)";
    for id in loader.db.prepare(select)?.query_map([], |row| row.get(0))? {
        let id = id?;
        if loader.loaded.seen.insert(id) {
            loader.loaded.unread.push(Sitemap { id, listing: Listing::default().deeper() });
        }
    }
    Ok(())
}

/// Reads those that the run has just tried to fetch. What is unread afterwards is new.
pub(super) fn read_fetched(loader: &mut Loader<'_>, folder: &Path) -> Result<(), Error> {
    for sitemap in std::mem::take(&mut loader.loaded.unread) {
        Stored::of(loader.db, sitemap)?.read(loader, folder)?;
    }
    read_named(loader, Some(folder))?;
    read_suspects(loader, folder).map(drop)
}

/// Reads the pages that have turned out to be sitemaps, and says whether there were any.
pub(super) fn read_suspects(loader: &mut Loader<'_>, folder: &Path) -> Result<bool, Error> {
    let mut any = false;
    loop {
        let found = unmask_suspects(loader, folder)?;
        if found.is_empty() {
            return Ok(any);
        }
        any = true;
        for stored in found {
            stored.read(loader, folder)?;
        }
        read_named(loader, Some(folder))?;
    }
}

fn unmask_suspects(loader: &mut Loader<'_>, folder: &Path) -> rusqlite::Result<Vec<Stored>> {
    // A sitemap fails the checks that are meant for pages, and is then among the kept bodies.
    let mut select = loader.db.prepare_cached(
        "SELECT coalesce(file, kept_file), coalesce(checksum, 0) FROM requests
         WHERE id = ? AND coalesce(file, kept_file) IS NOT NULL AND state IN ('done', 'rejected')",
    )?;
    let mut found = Vec::new();
    for (&id, suspect) in &mut loader.loaded.suspects {
        let body = select.query_row([id], |row| <(String, i64)>::try_from(row)).optional()?;
        if let Some((file, checksum)) = body
            && suspect.looked_at.replace(checksum) != Some(checksum)
            && File::open(folder.join(&file)).is_ok_and(input::is_sitemap)
        {
            let stored = Stored::of(loader.db, Sitemap { id, listing: suspect.listing })?;
            found.push(Stored { state: State::Done, file: Some(file), ..stored });
        }
    }
    Ok(found)
}

fn read_named(loader: &mut Loader<'_>, folder: Option<&Path>) -> Result<(), Error> {
    let mut pending = Vec::new();
    while !loader.loaded.unread.is_empty() {
        for sitemap in std::mem::take(&mut loader.loaded.unread) {
            // A dry run cannot fetch it, and counts the pages of the old one.
            if let Some(folder) = folder.filter(|_| !loader.loaded.is_a_dry_run) {
                let Loader { db, rules, plan, .. } = *loader;
                Due { db, folder, rules, resend: &plan.resend }.begin(sitemap.id, true)?;
            }
            let stored = Stored::of(loader.db, sitemap)?;
            match folder {
                Some(folder) if stored.state != State::Pending => stored.read(loader, folder)?,
                _ => pending.push(stored.sitemap),
            }
        }
    }
    loader.loaded.unread = pending;
    Ok(())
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

struct Stored {
    sitemap: Sitemap,
    url: String,
    /// Where redirects ended, which relative links start from.
    final_url: Option<String>,
    state: State,
    file: Option<String>,
    is_stale: bool,
}

impl Stored {
    fn of(db: &Connection, sitemap: Sitemap) -> rusqlite::Result<Self> {
        let mut select = db.prepare_cached(
            "SELECT url, final_url, state, file, refresh_failure IS NOT NULL
             FROM requests WHERE id = ?",
        )?;
        let (url, final_url, state, file, is_stale) =
            select.query_row([sitemap.id], |row| row.try_into())?;
        Ok(Self { sitemap, url, final_url, state, file, is_stale })
    }

    /// What is wrong with a site's file is an invalid line, and the other sitemaps go on.
    fn read(&self, loader: &mut Loader<'_>, folder: &Path) -> Result<(), Error> {
        let name = blank_url(&self.url);
        let file = self.file.as_ref().filter(|_| self.state != State::Written);
        if self.is_stale || State::SET_ASIDE.contains(&self.state) {
            let note = Note::SitemapFailed { has_a_copy: file.is_some() };
            let has_room = loader.loaded.notes.len() < MAX_NOTES;
            loader.loaded.notes.extend(has_room.then(|| (Some(name.clone()), note)));
        }
        let Some(file) = file else { return Ok(()) };
        loader.start(&name, false)?;
        loader.listing = self.sitemap.listing;
        let path = folder.join(file);
        let body = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let problem = format!("{file} is gone; --resend lost fetches it again");
                return Ok(loader.add_invalid(1, &name, &problem).map(drop)?);
            }
            opened => opened.map_err(|cause| Error::Unreadable { path, cause })?,
        };
        loader.loaded.sitemaps += 1;
        let limits = Limits {
            site: Site::of(&self.url),
            sends_secrets: has_secrets(&loader.plan.defaults, loader.rules.provider()),
            may_name_sitemaps: self.sitemap.listing.depth < MAX_DEPTH
                && loader.loaded.sitemaps + loader.loaded.unread_sitemaps() < MAX_SITEMAPS,
        };
        let notes = loader.loaded.notes.len().max(MAX_NOTES);
        // The stored final URL has lost any login, which the pages may need.
        let base = self.final_url.as_ref().filter(|url| !url.contains(&format!("{BLANK}@")));
        let base = base.unwrap_or(&self.url);
        let read = loader
            .add_all(|each| input::read_sitemap(body, base, each), |line| limits.vet(line))?;
        loader.loaded.notes.truncate(notes);
        match read {
            Ok(()) | Err(InputError::Empty) => {}
            Err(error) => drop(loader.add_invalid(1, &name, &format!("{error} (see {file})"))?),
        }
        Ok(())
    }
}

/// What one fetched sitemap may ask of the job. The site wrote it, and the user has not seen it.
struct Limits {
    site: Option<Site>,
    sends_secrets: bool,
    may_name_sitemaps: bool,
}

impl Limits {
    fn vet(&self, line: &mut Line) {
        let Ok(entry) = &line.entry else { return };
        let problem = match Site::of(&entry.url) {
            _ if entry.fields.is_sitemap && !self.may_name_sitemaps => Problem::EndlessSitemaps,
            site if site == self.site => return,
            Some(Site::Domain(_)) if !self.sends_secrets => return,
            _ => Problem::OtherSite,
        };
        line.entry = Err(BadLine::new(&entry.url, problem));
    }
}

#[derive(PartialEq)]
enum Site {
    /// As it is registered, without `www` or the like.
    Domain(String),
    /// An IP address, or a name such as `localhost`.
    Machine(String),
}

impl Site {
    fn of(url: &str) -> Option<Self> {
        let url = Url::parse(url).ok()?;
        let name = url.domain().map(|it| it.trim_end_matches('.'));
        let name = name.filter(|it| !it.ends_with(".localhost"));
        Some(match name.and_then(|it| DEFAULT_PROVIDER.effective_tld_plus_one(it).ok()) {
            Some(domain) => Self::Domain(domain.to_owned()),
            None => Self::Machine(url.host_str()?.to_owned()),
        })
    }
}

fn has_secrets(Fields { headers, params, .. }: &Fields, provider: Provider) -> bool {
    headers.iter().any(|(name, _)| is_secret_header(name))
        || params.iter().any(|(name, _)| provider.is_secret_param(name))
}
