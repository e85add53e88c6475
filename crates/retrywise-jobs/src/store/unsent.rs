//! `job.unsent`: the claims whose tries have not left, so that a killed run does not leave them
//! uncertain.
//!
//! A claim is listed before it is committed, and struck off before its try leaves. The list is never
//! synced, so it is true only while the system that took those writes still holds them. It names
//! that system and its own file, and in any doubt it lists nothing.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rusqlite::Connection;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::history::stored_claims;
use crate::error::Error;
use crate::folder::UNSENT;

/// The file is a row of little-endian 64-bit words: a checksum of the rest, this number, the job's
/// count of claims, the length of the list, and two words for each claim.
const FORMAT: u64 = 1;
const WORD: usize = size_of::<u64>();

/// A claim for one try of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Intent {
    pub(super) request: i64,
    /// Its earlier tries. They tell this claim from the last, whose end may not be on record.
    pub(super) tries: u64,
}

/// The list of a run that is under way. The writer adds to it, and the scheduler strikes off.
pub(crate) struct Unsent(Mutex<List>);

struct List {
    path: PathBuf,
    /// With its [`origin`]. None where no list could be trusted, or once a write has failed.
    file: Option<(File, u64)>,
    claims: u64,
    intents: Vec<Intent>,
}

impl Unsent {
    /// A run goes ahead without a list that it cannot make.
    pub(crate) fn create(folder: &Path) -> Self {
        let path = folder.join(UNSENT);
        remove(folder);
        let file = File::create_new(&path).ok();
        let file = file.and_then(|file| origin(&file).map(|origin| (file, origin)));
        Self(Mutex::new(List { path, file, claims: 0, intents: Vec::new() }))
    }

    /// Lists claims that are about to be committed, after which the job will have had `claims`.
    pub(super) fn add(&self, intents: &[Intent], claims: u64) -> Result<(), Error> {
        let mut list = self.lock();
        list.intents.extend(intents);
        list.claims = claims;
        list.save()
    }

    /// The request's try may leave only if this succeeds.
    pub(crate) fn strike_off(&self, request: i64) -> Result<(), Error> {
        let mut list = self.lock();
        list.intents.retain(|intent| intent.request != request);
        list.save()
    }

    /// Drops claims that have ended with no try. What the file says of them stays true meanwhile.
    pub(super) fn forget(&self, has_ended: impl Fn(i64) -> bool) {
        self.lock().intents.retain(|intent| !has_ended(intent.request));
    }

    fn lock(&self) -> MutexGuard<'_, List> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl List {
    /// Fails only if the file can be neither brought up to date nor deleted.
    fn save(&mut self) -> Result<(), Error> {
        let Some((file, origin)) = &self.file else { return Ok(()) };
        if overwrite(file, &encode(&self.intents, self.claims, *origin)).is_err() {
            fs::remove_file(&self.path).map_err(Error::writing(&self.path))?;
            self.file = None;
        }
        Ok(())
    }
}

/// Makes the requests that [`find`] gives pending, with nothing else of a recovery.
pub(crate) fn release(db: &Connection, folder: &Path) -> rusqlite::Result<()> {
    let mut update = db.prepare("UPDATE requests SET state = 'pending' WHERE id = ?")?;
    find(db, folder)?.into_iter().try_for_each(|id| update.execute([id]).map(drop))
}

/// The claimed requests whose tries are known not to have left.
pub(super) fn find(db: &Connection, folder: &Path) -> rusqlite::Result<Vec<i64>> {
    let mut is_open =
        db.prepare("SELECT 1 FROM requests WHERE id = ? AND tries = ? AND state = 'claimed'")?;
    let mut requests = Vec::new();
    for Intent { request, tries } in read(folder, stored_claims(db)?).unwrap_or_default() {
        if !requests.contains(&request) && is_open.exists((request, tries))? {
            requests.push(request);
        }
    }
    Ok(requests)
}

/// For when no claim is open.
pub(crate) fn remove(folder: &Path) {
    let _ = fs::remove_file(folder.join(UNSENT));
}

fn read(folder: &Path, claims: u64) -> Option<Vec<Intent>> {
    let path = folder.join(UNSENT);
    decode(&fs::read(&path).ok()?, claims, origin(&File::open(&path).ok()?)?)
}

fn encode(intents: &[Intent], claims: u64, origin: u64) -> Vec<u8> {
    let mut words = Vec::with_capacity(4 + 2 * intents.len());
    words.extend([0, FORMAT, claims, intents.len() as u64].map(u64::to_le_bytes));
    words.extend(intents.iter().flat_map(|it| [it.request.to_le_bytes(), it.tries.to_le_bytes()]));
    words[0] = xxh3_64_with_seed(words[1..].as_flattened(), origin).to_le_bytes();
    words.into_flattened()
}

/// None unless the list is whole, was written at this origin, and is as new as a store that has
/// had this many claims. The rest of a longer list may follow it.
fn decode(bytes: &[u8], claims: u64, origin: u64) -> Option<Vec<Intent>> {
    let mut words = bytes.as_chunks::<WORD>().0.iter().copied().map(u64::from_le_bytes);
    let (_, _, known_claims, length) = (words.next()?, words.next()?, words.next()?, words.next()?);
    let intent = |_| Some(Intent { request: words.next()?.cast_signed(), tries: words.next()? });
    let intents: Vec<_> = (0..length).map(intent).collect::<Option<_>>()?;
    let is_whole = bytes.starts_with(&encode(&intents, known_claims, origin));
    (is_whole && known_claims >= claims).then_some(intents)
}

/// A digest of this boot, this mount and this file. While it stays the same, a read of the file
/// sees every write, synced or not. None where that cannot be known.
#[cfg(target_os = "linux")]
fn origin(file: &File) -> Option<u64> {
    use rustix::fs::{AtFlags, StatxFlags, fstatfs, statx};

    // ext4, XFS, Btrfs, ZFS, F2FS, tmpfs and overlayfs, as statfs(2) numbers them.
    const LOCAL: [u32; 7] =
        [0xEF53, 0x5846_5342, 0x9123_683E, 0x2FC1_2FC1, 0xF2F5_2010, 0x0102_1994, 0x794C_7630];
    // Before Linux 6.8 a mount's number may be used again.
    const MNT_ID_UNIQUE: StatxFlags = StatxFlags::from_bits_retain(0x4000);

    fstatfs(file).ok().filter(|disk| LOCAL.contains(&(disk.f_type as u32)))?;
    let boot = fs::read("/proc/sys/kernel/random/boot_id").ok().filter(|id| !id.is_empty())?;
    let wanted = StatxFlags::INO | StatxFlags::BTIME | MNT_ID_UNIQUE;
    let it = statx(file, "", AtFlags::EMPTY_PATH, wanted).ok()?;
    let born = (it.stx_btime.tv_sec, it.stx_btime.tv_nsec);
    let place = format!("{} {} {} {}", it.stx_mnt_id, it.stx_ino, born.0, born.1);
    Some(xxhash_rust::xxh3::xxh3_64(&[&boot, place.as_bytes()].concat()))
}

#[cfg(not(target_os = "linux"))]
fn origin(_: &File) -> Option<u64> {
    None
}

#[cfg(unix)]
fn overwrite(file: &File, bytes: &[u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, 0)
}

#[cfg(not(unix))]
fn overwrite(_: &File, _: &[u8]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTENTS: [Intent; 2] = [Intent { request: 7, tries: 0 }, Intent { request: 9, tries: 2 }];

    #[test]
    fn a_list_counts_only_at_its_origin_and_for_a_store_that_is_not_ahead_of_it() {
        let bytes = [encode(&INTENTS, 30, 1), vec![0xFF; 20]].concat();
        assert_eq!(decode(&bytes, 30, 1).unwrap(), INTENTS);
        // It was killed before the commit.
        assert_eq!(decode(&bytes, 28, 1).unwrap(), INTENTS);
        assert_eq!([decode(&bytes, 31, 1), decode(&bytes, 30, 2)], [None, None]);
    }

    #[test]
    fn a_list_that_is_cut_short_or_damaged_lists_nothing() {
        let bytes = encode(&INTENTS, 30, 1);
        for at in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[at] ^= 0x80;
            assert_eq!([decode(&bytes[..at], 0, 1), decode(&damaged, 0, 1)], [None, None], "{at}");
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_retrys_claim_does_not_vouch_for_the_try_before_it() {
        let (folder, db) = (tempfile::tempdir().unwrap(), crate::store::scratch().unwrap());
        let insert = "INSERT INTO requests (id, line, url, state, tries)
                      VALUES (7, 1, '', 'claimed', 0), (8, 2, '', 'claimed', 0), (9, 3, '', 'claimed', 1)";
        db.execute(insert, []).unwrap();
        let unsent = Unsent::create(folder.path());
        unsent.add(&[INTENTS[0], Intent { request: 8, tries: 0 }, INTENTS[1]], 3).unwrap();
        unsent.strike_off(8).unwrap();
        assert_eq!(find(&db, folder.path()).unwrap(), [7]);
    }
}
