//! Reads `job.unsent`, in which a killed run of format 2 listed the tries that it had claimed but
//! never sent.
//!
//! The file was never synced, so its checksum is valid only for the boot, the mount and the inode
//! that wrote it.

use std::fs::{self, File};
use std::path::Path;

use rusqlite::Connection;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::history::stored_claims;

pub(super) const FILE: &str = "job.unsent";

/// Removes from the bill the open tries that the migration made from those unsent claims.
pub(super) fn void_their_tries(db: &Connection, folder: &Path) -> rusqlite::Result<()> {
    for [request, earlier_tries] in read(&folder.join(FILE), stored_claims(db)?).unwrap_or_default()
    {
        db.execute(
            "UPDATE tries SET verdict = 'failure', request = NULL, lane = NULL, count = 0,
                 credits_uncertain = 0
             WHERE request = ?1 AND verdict IS NULL
                 AND (SELECT sum(count) FROM tries WHERE request = ?1) = ?2 + 1",
            [request, earlier_tries],
        )?;
    }
    Ok(())
}

/// The file is little-endian 64-bit words: a checksum of the rest, its version, the job's count of
/// claims, the length of the list, and for each claim its request and that one's earlier tries.
fn read(path: &Path, claims: i64) -> Option<Vec<[i64; 2]>> {
    let bytes = fs::read(path).ok()?;
    let words: Vec<_> = bytes.as_chunks().0.iter().copied().map(i64::from_le_bytes).collect();
    let &[checksum, 1, known_claims, length, ref rest @ ..] = &words[..] else { return None };
    let list = rest.as_chunks().0.get(..usize::try_from(length).ok()?)?;
    let found =
        xxh3_64_with_seed(&bytes[8..32 + 16 * list.len()], origin(&File::open(path).ok()?)?);
    (found.cast_signed() == checksum && known_claims >= claims).then(|| list.to_vec())
}

#[cfg(target_os = "linux")]
fn origin(file: &File) -> Option<u64> {
    use rustix::fs::{AtFlags, StatxFlags, statx};
    const MNT_ID_UNIQUE: StatxFlags = StatxFlags::from_bits_retain(0x4000);

    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let wanted = StatxFlags::INO | StatxFlags::BTIME | MNT_ID_UNIQUE;
    let stat = statx(file, "", AtFlags::EMPTY_PATH, wanted).ok()?;
    let (mount, inode, born) = (stat.stx_mnt_id, stat.stx_ino, stat.stx_btime);
    let origin = format!("{boot}{mount} {inode} {} {}", born.tv_sec, born.tv_nsec);
    Some(xxhash_rust::xxh3::xxh3_64(origin.as_bytes()))
}

#[cfg(not(target_os = "linux"))]
fn origin(_: &File) -> Option<u64> {
    None
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_list_counts_only_in_its_own_file_and_if_it_is_as_new_as_the_store() {
        let folder = tempfile::tempdir().unwrap();
        let (path, copy) = (folder.path().join(FILE), folder.path().join("copy"));
        let origin = origin(&File::create(&path).unwrap()).unwrap();
        let rest = [1, 9, 1, 7, 2_i64].map(i64::to_le_bytes).concat();
        let checksum = xxh3_64_with_seed(&rest, origin).to_le_bytes();
        fs::write(&path, [&checksum[..], &rest, b"the rest of a longer list"].concat()).unwrap();
        fs::copy(&path, &copy).unwrap();
        assert_eq!(
            [read(&path, 9), read(&path, 10), read(&copy, 9)],
            [Some(vec![[7, 2]]), None, None]
        );
    }
}
