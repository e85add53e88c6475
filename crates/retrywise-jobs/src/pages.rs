//! The files under `pages/`: their names, and getting them safely to disk.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use bytes::Bytes;
use file_format::FileFormat;
use http::header::CONTENT_TYPE;
use retrywise::Answer;

use crate::error::Error;
use crate::folder::PAGES;

const PAGES_PER_FOLDER: i64 = 1000;
const LONGEST_SLUG: usize = 80;

/// The formats that name a page's file. Many others have a signature that text can start with.
static SIGNED: [FileFormat; 8] = [
    FileFormat::PortableNetworkGraphics,
    FileFormat::AnimatedPortableNetworkGraphics,
    FileFormat::JointPhotographicExpertsGroup,
    FileFormat::GraphicsInterchangeFormat,
    FileFormat::Webp,
    FileFormat::PortableDocumentFormat,
    FileFormat::Zip,
    FileFormat::Gzip,
];
const MEDIA_TYPES: [(&str, &str); 9] = [
    ("html", "html"),
    ("json", "json"),
    ("svg", "svg"),
    ("xml", "xml"),
    ("markdown", "md"),
    ("csv", "csv"),
    ("css", "css"),
    ("javascript", "js"),
    ("webp", "webp"),
];

/// A page that has been paid for.
pub(crate) struct Page {
    /// Its path from the job's folder.
    pub(crate) file: String,
    pub(crate) body: Bytes,
}

impl Page {
    pub(crate) fn new(id: i64, url: &str, answer: &Answer) -> Self {
        let media_type = answer.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let extension = extension(media_type.unwrap_or_default(), answer.bytes());
        Self { file: format!("{}.{extension}", stem(id, url)), body: answer.bytes().clone() }
    }

    /// Writes the whole file or none of it. It is durable only after [`sync`].
    pub(crate) fn write(&self, folder: &Path) -> Result<(), Error> {
        let path = folder.join(&self.file);
        let written = fs::write(&path, &self.body).or_else(|error| match path.parent() {
            Some(parent) if error.kind() == io::ErrorKind::NotFound => {
                fs::create_dir_all(parent).and_then(|()| fs::write(&path, &self.body))
            }
            _ => Err(error),
        });
        written.inspect_err(|_| drop(fs::remove_file(&path))).map_err(Error::writing(&path))
    }
}

/// Tells a page that survived a crash from one that did not.
pub(crate) fn checksum(body: &[u8]) -> i64 {
    xxhash_rust::xxh3::xxh3_64(body).cast_signed()
}

/// Makes these files durable, with the folders that name them.
pub(crate) fn sync<'a>(
    folder: &Path,
    files: impl ExactSizeIterator<Item = &'a str>,
) -> Result<(), Error> {
    // One flush of the whole disk beats many of single files, but waits for others' data too.
    #[cfg(target_os = "linux")]
    if files.len() > 64 {
        let synced = File::open(folder.join(PAGES)).and_then(|it| Ok(rustix::fs::syncfs(it)?));
        return synced.map_err(Error::writing(folder));
    }
    let mut folders = BTreeSet::new();
    for file in files {
        let path = folder.join(file);
        match File::options().append(true).open(&path).and_then(|file| file.sync_all()) {
            // The user's own pipeline may have taken the page already.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            synced => synced.map_err(Error::writing(&path))?,
        }
        folders.extend(Path::new(file).ancestors().skip(1));
    }
    // Not every system can sync a folder; those that cannot do not need it.
    for each in folders {
        let _ = File::open(folder.join(each)).and_then(|it| it.sync_all());
    }
    Ok(())
}

/// Marks whatever a crash left of this request's page, so that no one takes it for a whole one.
pub(crate) fn mark_unverified(folder: &Path, id: i64, url: &str) {
    let stem = stem(id, url);
    let known = SIGNED.iter().map(FileFormat::extension).chain(MEDIA_TYPES.map(|(_, it)| it));
    for extension in known.chain(["txt", "bin"]) {
        let _ = fs::rename(
            folder.join(format!("{stem}.{extension}")),
            folder.join(format!("{stem}.{extension}.unverified")),
        );
    }
}

/// The number makes a name unique, even where case is ignored, and never a reserved one.
/// The rest, cut down to harmless characters, makes it readable.
fn stem(id: i64, url: &str) -> String {
    let address = url.split_once("://").map_or(url, |(_, rest)| rest);
    let authority = address.split(['/', '?', '#', '\\']).next().unwrap_or_default();
    let address = &address[authority.rfind('@').map_or(0, |at| at + 1)..];
    let mut stem = format!("{PAGES}/{:03}/{id}", id / PAGES_PER_FOLDER);
    let longest = stem.len() + LONGEST_SLUG;
    let words = address.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    for word in words {
        stem.push('-');
        stem.push_str(word);
        if stem.len() >= longest {
            stem.truncate(longest);
            break;
        }
    }
    stem
}

/// The bytes count for more than the label: ZenRows can call anything `text/plain`.
fn extension(media_type: &str, body: &[u8]) -> &'static str {
    let media_type = media_type.split(';').next().unwrap_or_default().to_ascii_lowercase();
    let format = FileFormat::from_bytes(body);
    let signed = SIGNED.iter().find(|it| **it == format);
    let labelled = || MEDIA_TYPES.iter().find(|(word, _)| media_type.contains(word));
    signed.map(FileFormat::extension).or_else(|| labelled().map(|it| it.1)).unwrap_or_else(|| {
        match body.trim_ascii_start().first() {
            Some(b'<') => "html",
            Some(b'{') => "json",
            _ if body.iter().take(1024).any(|&byte| byte == 0) => "bin",
            _ => "txt",
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_readable_and_spread_over_folders() {
        assert_eq!(stem(7, "https://shop.test/item/9?x=1"), "pages/000/7-shop-test-item-9-x-1");
        assert_eq!(stem(12_345, "http://a.test"), "pages/012/12345-a-test");
    }

    #[test]
    fn a_name_is_safe_for_any_url() {
        assert_eq!(stem(1, "https://a.test/../../CON/é\\:*"), "pages/000/1-a-test-CON");
        assert_eq!(stem(1, "https://user:secret@a.test/@me"), "pages/000/1-a-test-me");
        assert!(stem(1, &format!("https://a.test/{}", "x".repeat(9000))).len() < 100);
    }

    #[test]
    fn the_extension_follows_the_bytes_before_the_label() {
        assert_eq!(extension("text/plain", b"\x89PNG\r\n\x1A\n"), "png");
        assert_eq!(extension("text/plain", b"MZ Motorcycles"), "txt");
        assert_eq!(extension("text/plain", b"\n<!doctype html>"), "html");
        assert_eq!(extension("application/ld+JSON; charset=utf-8", b"[]"), "json");
        assert_eq!(extension("", b"# Title"), "txt");
    }
}
