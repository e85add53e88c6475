//! Reads a provider from TOML.

use std::fmt;
use std::io::{self, Read};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::Deserialize;
use toml::de::{DeTable, DeValue, Deserializer};

use super::builtin::{BUILT_IN, BuiltIn};
use super::schema::Profile;
use super::{Origin, Provider, check};
use crate::types::{Identity, show_size, tidy};

const FORMAT: &str = "1";
const MAX_FILE_BYTES: u64 = 64 << 10;
const MAX_FILES: usize = 1024;

/// Every provider file read so far, each text once. They are never freed, because a `Provider` is
/// `Copy` and its strings are `'static`.
static LOADED: Mutex<Vec<&'static ProviderFile>> = Mutex::new(Vec::new());

/// A user's file.
pub(super) struct ProviderFile {
    pub(super) text: String,
    /// The parsed profile. It is the built-in provider's own, if the file says exactly the same.
    pub(super) profile: &'static Profile,
    /// A hash of how the file addresses the API and finds the page, for cache keys. None if the
    /// built-in provider of the same name does the same.
    pub(super) scope: Option<Identity>,
    pub(super) is_announced: AtomicBool,
}

/// A provider file that cannot be used. The message gives its line, if it has one, and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ProviderError {
    line: Option<usize>,
    problem: String,
}

impl ProviderError {
    fn new(problem: impl fmt::Display) -> Self {
        Self { line: None, problem: problem.to_string() }
    }

    fn at(text: &str, offset: usize, problem: impl fmt::Display) -> Self {
        let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        Self { line: Some(line), ..Self::new(problem) }
    }
}

impl fmt::Display for ProviderError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.line.map_or(Ok(()), |line| write!(f, "line {line}: "))?;
        f.write_str(&self.problem)
    }
}

impl Provider {
    /// Reads the text of a provider file, of up to 64 KiB. A process can read 1,024 different
    /// ones, and the same one any number of times.
    ///
    /// ```
    /// # use retrywise_core::Provider;
    /// let text = Provider::ZENROWS.to_toml().replace("name = \"zenrows\"", "name = \"mine\"");
    /// assert_eq!(Provider::from_toml(&text)?.name(), "mine");
    /// # Ok::<(), retrywise_core::ProviderError>(())
    /// ```
    pub fn from_toml(text: &str) -> Result<Self, ProviderError> {
        check_size(text.len())?;
        let (text, mut loaded) = (tidy(text), loaded());
        let file = match loaded.iter().find(|file| file.text == text) {
            Some(&known) => known,
            None if loaded.len() >= MAX_FILES => {
                return Err(ProviderError::new(format_args!(
                    "this process has read {MAX_FILES} different provider files; start it again"
                )));
            }
            None => {
                let file = &*Box::leak(Box::new(ProviderFile::new(text)?));
                loaded.push(file);
                file
            }
        };
        Ok(Self(Origin::File(file)))
    }

    /// The text of the provider's file.
    pub fn to_toml(self) -> &'static str {
        match self.0 {
            Origin::BuiltIn(at) => BUILT_IN[at].text,
            Origin::File(file) => &file.text,
        }
    }

    /// Whether what a user gave for a provider is a file's path, as opposed to a name.
    pub(crate) fn is_a_path(given: &str) -> bool {
        given.contains(['/', '\\']) || given.to_ascii_lowercase().ends_with(".toml")
    }

    /// The provider with this name, or in the file at this path, which the caller opens.
    #[doc(hidden)]
    pub fn find<R: Read>(
        given: &str,
        open: impl FnOnce(&Path) -> io::Result<R>,
    ) -> Result<Self, ProviderError> {
        match Self::is_a_path(given) {
            true => Self::read(Path::new(given), open),
            false => given.parse().map_err(ProviderError::new),
        }
    }

    /// The provider in the file at this path: UTF-8, or UTF-16 with a byte order mark.
    #[doc(hidden)]
    pub fn read<R: Read>(
        path: &Path,
        open: impl FnOnce(&Path) -> io::Result<R>,
    ) -> Result<Self, ProviderError> {
        let read = || {
            let mut bytes = Vec::new();
            open(path)
                .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
                .map_err(ProviderError::new)?;
            check_size(bytes.len())?;
            Self::from_toml(&encoding_rs::UTF_8.decode(&bytes).0)
        };
        read().map_err(|why| ProviderError::new(format!("provider file {}: {why}", path.display())))
    }

    /// The variables that hold the keys of the built-in providers, and of those read so far.
    #[doc(hidden)]
    pub fn key_variables() -> Vec<&'static str> {
        let files: Vec<_> = loaded().iter().map(|&file| Self(Origin::File(file))).collect();
        Self::ALL.iter().chain(&files).filter_map(|provider| provider.key_variable()).collect()
    }
}

impl ProviderFile {
    fn new(text: String) -> Result<Self, ProviderError> {
        let profile = parse(&text)?;
        let namesake = BUILT_IN.iter().find(|built_in| built_in.name == profile.name);
        let table = |text: &str| text.parse::<toml::Table>().unwrap_or_default();
        let (own, theirs) =
            (table(&text), namesake.map(|built_in| table(built_in.text)).unwrap_or_default());
        let profile = match namesake.filter(|_| own == theirs).map(BuiltIn::profile) {
            Some(built_in) => built_in,
            None => match check::mistake(&profile) {
                Some((path, fix)) => {
                    return Err(ProviderError::at(&text, offset_of(&text, &path), fix));
                }
                None => Box::leak(Box::new(profile)),
            },
        };
        let scope = Some(scope_of(&own)).filter(|&scope| {
            scope != scope_of(&theirs) && !namesake.is_some_and(|built_in| built_in.had(scope))
        });
        Ok(Self { text, profile, scope, is_announced: AtomicBool::new(false) })
    }
}

/// The hash for cache keys. It covers only `[api]` and `[envelope]`, so a new price or verdict row
/// does not make stored pages be bought again.
fn scope_of(file: &toml::Table) -> Identity {
    let mut shape = serde_json::json!([file.get("api"), file.get("envelope")]);
    shape.sort_all_objects();
    Identity::of([shape.to_string().as_bytes()])
}

pub(super) fn parse(text: &str) -> Result<Profile, ProviderError> {
    let refuse = |prefix, error: toml::de::Error| {
        let offset = error.span().map_or(0, |span| span.start);
        ProviderError::at(text, offset, format_args!("{prefix}{}", in_our_words(error.message())))
    };
    let document =
        DeTable::parse(text).map_err(|error| refuse("this is not valid TOML: ", error))?;
    let Some(format) = document.get_ref().get("format") else {
        let fix = format!("there is no format; begin a provider file with format = {FORMAT}");
        return Err(ProviderError::at(text, 0, fix));
    };
    if text.get(format.span()) != Some(FORMAT) {
        let fix = format!("this release reads only format = {FORMAT}; write that, or upgrade");
        return Err(ProviderError::at(text, format.span().start, fix));
    }
    Profile::deserialize(Deserializer::from(document)).map_err(|error| refuse("", error))
}

fn in_our_words(message: &str) -> String {
    match message.strip_prefix("missing field ") {
        Some(key) => format!("{key} is missing from this table; add it"),
        None => message
            .replacen("unknown field", "there is no key", 1)
            .replacen("unknown variant", "there is no choice", 1)
            .replacen(", expected", "; use", 1),
    }
}

/// The offset of the value at a path such as `rows.3`, or else of the nearest value that contains
/// it.
fn offset_of(text: &str, path: &str) -> usize {
    let Ok(document) = DeTable::parse(text) else { return 0 };
    let document = DeValue::Table(document.into_inner());
    let (mut value, mut offset) = (&document, 0);
    for step in path.split('.') {
        let inner = step.parse().map_or_else(|_| value.get(step), |at: usize| value.get(at));
        let Some(inner) = inner else { break };
        (value, offset) = (inner.get_ref(), inner.span().start);
    }
    offset
}

fn check_size(bytes: usize) -> Result<(), ProviderError> {
    if bytes as u64 > MAX_FILE_BYTES {
        let limit = show_size(MAX_FILE_BYTES);
        return Err(ProviderError::new(format!("it is over {limit}; is it the right file?")));
    }
    Ok(())
}

fn loaded() -> MutexGuard<'static, Vec<&'static ProviderFile>> {
    LOADED.lock().unwrap_or_else(PoisonError::into_inner)
}
