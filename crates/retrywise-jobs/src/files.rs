//! The files under `pages/` and `kept/`: their names, and getting them safely to disk.
//!
//! A page that would replace another, or that no durable try accounts for, is staged: it is written
//! under `pages/.new/`, and gets its final name only once it is durable and recorded in the store.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use bytes::Bytes;
use file_format::FileFormat;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use retrywise::Answer;
use retrywise_core::Request;
use retrywise_core::Validators;
use retrywise_core::secrets::blank_url;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::error::Error;
use crate::folder::{KEPT, PAGES, SITEMAPS};

const PAGES_PER_FOLDER: i64 = 1000;
const LONGEST_SLUG: usize = 80;
/// The staging folder. It is under `pages/`, since that may be a link to another disk.
const STAGING: &str = "pages/.new";
const UNVERIFIED: &str = ".unverified";

/// The formats that are recognised by their first bytes. Many others have a signature that ordinary
/// text can start with.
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

/// An answer's body that has been paid for, on its way to its file.
pub(crate) struct Body {
    /// The file's final name, relative to the job's folder.
    pub(crate) file: String,
    /// The name under which the file is first written, which differs if it is staged.
    pub(crate) written: String,
    /// The body repeats an API key, so only its owner may read its file.
    pub(crate) is_private: bool,
    answer: Answer,
}

impl Body {
    pub(crate) fn page(id: i64, request: &Request, answer: Answer, is_staged: bool) -> Self {
        let file = page_name(id, request, extension_for(&answer));
        let written = if is_staged { staged(&file) } else { file.clone() };
        Self { file, written, is_private: false, answer }
    }

    /// A body that is not a good page. `row` is its id in the table `pages`.
    pub(crate) fn kept(id: i64, row: i64, request: &Request, answer: Answer) -> Self {
        // `Content-Type` describes the decoded bytes, and these may still be encoded.
        let is_encoded = answer.headers().contains_key(CONTENT_ENCODING);
        let extension = if is_encoded { "bin" } else { extension_for(&answer) };
        let file = kept_name(id, row, request.url(), extension);
        Self { written: file.clone(), file, is_private: false, answer }
    }

    /// Where redirects ended, if that is known.
    pub(crate) fn final_url(&self) -> Option<String> {
        self.answer.final_url().map(blank_url)
    }

    pub(crate) fn content_type(&self) -> Option<&str> {
        self.answer.headers().get(CONTENT_TYPE)?.to_str().ok()
    }

    pub(crate) fn status(&self) -> u16 {
        self.answer.status().as_u16()
    }

    pub(crate) fn validators(&self) -> Validators {
        Validators::of(self.answer.headers())
    }

    pub(crate) fn size(&self) -> u64 {
        self.answer.body_len() as u64
    }

    /// The body's checksum. Call this before saving, which moves a spooled body's file away.
    pub(crate) fn checksum(&self) -> io::Result<i64> {
        match self.answer.spooled() {
            Some(spooled) => checksum(spooled),
            None => Ok(checksum_of(self.answer.bytes())),
        }
    }

    /// Saves the whole file or none of it. It is durable only after [`put_in_place`].
    pub(crate) fn save(&self, folder: &Path) -> Result<(), Error> {
        let path = folder.join(&self.written);
        match self.answer.spooled() {
            Some(spooled) => create(&path, || self.move_in(spooled, &path)),
            None if self.is_private => {
                create(&path, || File::create(&path).and_then(|file| make_private(&file)))?;
                write(&path, self.answer.bytes())
            }
            None => write(&path, self.answer.bytes()),
        }
    }

    /// Saves the body on a full disk, by writing it into the blocks of a reserved file.
    pub(crate) fn save_in(&self, reserved: &Path, folder: &Path) -> Result<(), Error> {
        let fill = || {
            let mut file = File::options().write(true).open(reserved)?;
            file.write_all(&self.read()?)?;
            file.set_len(self.size())
        };
        let path = folder.join(&self.written);
        let filled = fill().map_err(Error::writing(&path));
        let saved = filled.and_then(|()| create(&path, || self.move_in(reserved, &path)));
        saved.inspect_err(|_| drop(fs::remove_file(reserved)))
    }

    fn move_in(&self, from: &Path, to: &Path) -> io::Result<()> {
        if self.is_private {
            make_private(&File::open(from)?)?;
        }
        move_file(from, to)
    }

    /// The whole body, for one that could not be saved.
    pub(crate) fn read(&self) -> io::Result<Bytes> {
        match self.answer.spooled() {
            Some(spooled) => fs::read(spooled).map(Bytes::from),
            None => Ok(self.answer.bytes().clone()),
        }
    }
}

/// Lets only its owner read a file, where the system has such permissions.
pub fn make_private(file: &File) -> io::Result<()> {
    #[cfg(unix)]
    file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    #[cfg(not(unix))]
    let _ = file;
    Ok(())
}

/// Writes the whole file or none of it.
pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    create(path, || fs::write(path, bytes)).inspect_err(|_| drop(fs::remove_file(path)))
}

/// Moves a file, unless that has been done or the file is gone.
pub(crate) fn rename(from: &Path, to: &Path) -> Result<(), Error> {
    if from.exists() { create(to, || move_file(from, to)) } else { Ok(()) }
}

/// The name of a request's page, or of its sitemap.
pub(crate) fn page_name(id: i64, request: &Request, extension: &str) -> String {
    let folder = if request.is_sitemap() { SITEMAPS } else { PAGES };
    format!("{}.{extension}", stem(folder, id, request.url()))
}

/// The name of a kept body. It includes the body's row, since a request may have several.
pub(crate) fn kept_name(id: i64, row: i64, url: &str, extension: &str) -> String {
    format!("{}.{row}.{extension}", stem(KEPT, id, url))
}

pub(crate) fn extension_of(file: &str) -> &str {
    file.rsplit('.').next().unwrap_or_default()
}

/// Whether this is a page's or a sitemap's name, and not a kept body's.
pub(crate) fn is_in_place(file: &str) -> bool {
    !file.starts_with(KEPT)
}

/// The staging name for a file with this final name.
pub(crate) fn staged(file: &str) -> String {
    let rest = [PAGES, SITEMAPS].iter().find_map(|folder| file.strip_prefix(folder));
    rest.map_or_else(|| file.to_owned(), |rest| format!("{STAGING}{rest}"))
}

/// The name for a page that a crash may have cut short, so that no one mistakes it for a whole
/// page.
pub(crate) fn unverified(file: &str) -> String {
    format!("{}{UNVERIFIED}", file.replacen(STAGING, PAGES, 1))
}

/// Makes files durable and gives them their final names. Each pair is (written name, final name).
pub(crate) fn put_in_place(folder: &Path, files: &[(String, String)]) -> Result<(), Error> {
    sync(folder, files.iter().map(|(written, _)| written.as_str()))?;
    let staged = || files.iter().filter(|(written, file)| written != file);
    for (written, file) in staged() {
        let (from, to) = (folder.join(written), folder.join(file));
        create(&to, || move_file(&from, &to))?;
    }
    sync_folders(folder, staged().map(|(_, file)| file.as_str()));
    Ok(())
}

/// The staged pages that have not been given their final names.
pub(crate) fn staged_files(folder: &Path) -> impl Iterator<Item = String> {
    files_in_groups(&folder.join(STAGING)).map(|(group, name)| format!("{STAGING}/{group}/{name}"))
}

pub(crate) fn remove_empty_staging(folder: &Path) {
    let staging = folder.join(STAGING);
    for group in fs::read_dir(&staging).into_iter().flatten().flatten() {
        let _ = fs::remove_dir(group.path());
    }
    let _ = fs::remove_dir(staging);
}

/// Renames a file, or copies it if `pages/` is a link to another disk.
fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to).or_else(|error| match error.kind() {
        io::ErrorKind::CrossesDevices => {
            fs::copy(from, to).inspect_err(|_| drop(fs::remove_file(to)))?;
            File::options().append(true).open(to)?.sync_all()?;
            fs::remove_file(from)
        }
        _ => Err(error),
    })
}

/// Has `make` create the file, in a folder that is made only if it turns out to be missing.
fn create(path: &Path, make: impl Fn() -> io::Result<()>) -> Result<(), Error> {
    let made = make().or_else(|error| match path.parent() {
        Some(parent) if error.kind() == io::ErrorKind::NotFound => {
            fs::create_dir_all(parent).and_then(|()| make())
        }
        _ => Err(error),
    });
    made.map_err(Error::writing(path))
}

pub(crate) fn checksum_of(bytes: &[u8]) -> i64 {
    xxh3_64(bytes).cast_signed()
}

/// A file's checksum, which shows whether it survived a crash intact.
pub(crate) fn checksum(path: &Path) -> io::Result<i64> {
    let (mut file, mut hasher) =
        (BufReader::with_capacity(64 << 10, File::open(path)?), Xxh3::new());
    while let chunk @ [_, ..] = file.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        file.consume(length);
    }
    Ok(hasher.digest().cast_signed())
}

/// Makes these files durable, with the folders that name them.
pub(crate) fn sync<'a>(
    folder: &Path,
    files: impl ExactSizeIterator<Item = &'a str>,
) -> Result<(), Error> {
    // One flush of the whole disk beats many single flushes, though it also waits for other
    // programs' data.
    #[cfg(target_os = "linux")]
    if files.len() > 64 {
        let synced =
            File::open(folder.join(PAGES)).and_then(|pages| Ok(rustix::fs::syncfs(pages)?));
        return synced.map_err(Error::writing(folder));
    }
    let files: Vec<_> = files.collect();
    for file in &files {
        let path = folder.join(file);
        match File::options().append(true).open(&path).and_then(|file| file.sync_all()) {
            // The user's own pipeline may have taken the page already.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            synced => synced.map_err(Error::writing(&path))?,
        }
    }
    sync_folders(folder, files.into_iter());
    Ok(())
}

/// Syncs the files' folders. Errors are ignored, since a system that cannot sync a folder does not
/// need to.
fn sync_folders<'a>(folder: &Path, files: impl Iterator<Item = &'a str>) {
    let parents: BTreeSet<_> = files.flat_map(|file| Path::new(file).ancestors().skip(1)).collect();
    for parent in parents {
        let _ = File::open(folder.join(parent)).and_then(|parent| parent.sync_all());
    }
}

/// Every file under `pages/` that is named as a page is, with the number of its request.
pub(crate) fn on_disk(folder: &Path) -> impl Iterator<Item = (i64, String)> {
    files_in_groups(&folder.join(PAGES)).filter_map(|(group, name)| {
        let id: i64 = name.split(['-', '.']).next()?.parse().ok()?;
        let is_page = group.parse() == Ok(id / PAGES_PER_FOLDER) && !name.ends_with(UNVERIFIED);
        is_page.then(|| (id, format!("{PAGES}/{group}/{name}")))
    })
}

/// Each file in a folder's subfolders, as (subfolder name, file name).
fn files_in_groups(folder: &Path) -> impl Iterator<Item = (String, String)> + use<> {
    let entries = |path: &Path| fs::read_dir(path).into_iter().flatten().flatten();
    entries(folder).flat_map(move |group| {
        let files =
            entries(&group.path()).filter(|file| file.file_type().is_ok_and(|kind| kind.is_file()));
        files.filter_map(move |file| {
            Some((group.file_name().into_string().ok()?, file.file_name().into_string().ok()?))
        })
    })
}

/// Whether this is the name that the request's page would get.
pub(crate) fn is_named_for(file: &str, id: i64, url: &str) -> bool {
    file.split('.').next() == Some(&stem(PAGES, id, url))
}

/// A file name without its extension. The id makes it unique, even where case is ignored, and never
/// a reserved name. The URL, cut down to harmless characters, makes it readable.
fn stem(folder: &str, id: i64, url: &str) -> String {
    let url = blank_url(url);
    let address = url.split_once("://").map_or(&*url, |(_, rest)| rest);
    let authority = address.split(['/', '?', '#', '\\']).next().unwrap_or_default();
    let address = &address[authority.rfind('@').map_or(0, |at| at + 1)..];
    let mut stem = format!("{folder}/{:03}/{id}", id / PAGES_PER_FOLDER);
    let longest = stem.len() + LONGEST_SLUG;
    let words = address
        .split(|letter: char| !letter.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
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

fn extension_for(answer: &Answer) -> &'static str {
    let media_type = answer.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    extension(media_type.unwrap_or_default(), answer.bytes())
}

/// A body's extension. Its bytes count for more than its media type, since ZenRows can call
/// anything `text/plain`.
fn extension(media_type: &str, body: &[u8]) -> &'static str {
    let media_type = media_type.split(';').next().unwrap_or_default().to_ascii_lowercase();
    // Most pages are markup or JSON, and need not be tested against hundreds of signatures.
    let is_text = matches!(body.first(), Some(b'<' | b'{' | b'[' | b'\n'));
    let format = (!is_text).then(|| FileFormat::from_bytes(body));
    let signed = SIGNED.iter().find(|&&known| Some(known) == format);
    let labelled = || MEDIA_TYPES.iter().find(|(word, _)| media_type.contains(word));
    signed
        .map(FileFormat::extension)
        .or_else(|| labelled().map(|&(_, extension)| extension))
        .unwrap_or_else(|| match body.trim_ascii_start().first() {
            Some(b'<') => "html",
            Some(b'{') => "json",
            _ if body.iter().take(1024).any(|&byte| byte == 0) => "bin",
            _ => "txt",
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stem(id: i64, url: &str) -> String {
        super::stem(PAGES, id, url)
    }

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
