//! The fields of an API's JSON answer that its profile names. The rest is skipped, and takes no
//! memory.

use std::borrow::Cow;
use std::ops::Range;

use serde_json::Value;

use crate::profile::json::Json;
use crate::profile::schema::Fields;
use crate::profile::values::Path;

/// A longer value is not compared with those in a provider file.
const LONGEST_COMPARED: usize = 4096;

#[derive(Default)]
pub(super) struct Document<'a> {
    text: Cow<'a, str>,
    /// Where in the text each field is.
    found: Vec<(&'a Path, Range<usize>)>,
}

impl<'a> Document<'a> {
    /// A body that is not a JSON object has no fields.
    pub(super) fn read(body: &'a [u8], wanted: impl Iterator<Item = &'a Path>) -> Self {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii_start();
        if !body.starts_with(b"{") {
            return Self::default();
        }
        let mut wanted: Vec<_> = wanted.collect();
        wanted.sort_unstable();
        wanted.dedup();
        let (text, mut found) = (String::from_utf8_lossy(body), Vec::new());
        let is_json = pick(Json(&text), &wanted, 0, &mut |path, Json(value)| {
            let start = value.as_ptr().addr() - text.as_ptr().addr();
            found.push((path, start..start + value.len()));
        });
        if is_json { Self { text, found } } else { Self::default() }
    }

    /// The value at one of the `wanted` paths, unless the value is null.
    pub(super) fn get(&self, path: &Path) -> Option<Json<'_>> {
        self.all(path).last()
    }

    pub(super) fn text(&self, path: &Path) -> Option<Cow<'_, str>> {
        self.get(path)?.text()
    }

    /// Whether each field has one of its values. For a path with a `*`, any match will do.
    pub(super) fn has(&self, fields: &Fields) -> bool {
        fields.iter().all(|(path, values)| {
            self.all(path)
                .filter(|found| found.0.len() <= LONGEST_COMPARED)
                .filter_map(|found| serde_json::from_str::<Value>(found.0).ok())
                .any(|found| values.contains(&found))
        })
    }

    fn all(&self, wanted: &Path) -> impl Iterator<Item = Json<'_>> {
        let places = self.found.iter().filter(move |(path, _)| *path == wanted);
        places.map(|(_, place)| Json(&self.text[place.clone()]))
    }
}

/// Finds the values at `paths` inside `within`, which their first `depth` steps have led to.
fn pick<'p, 't>(
    within: Json<'t>,
    paths: &[&'p Path],
    depth: usize,
    found: &mut dyn FnMut(&'p Path, Json<'t>),
) -> bool {
    within.for_each(|name, value| {
        let (ending, deeper): (Vec<&Path>, Vec<&Path>) = paths
            .iter()
            .filter(|path| !value.is_null() && path.leads_to(name, depth))
            .partition(|path| path.depth() == depth + 1);
        ending.into_iter().for_each(|path| found(path, value));
        if !deeper.is_empty() {
            pick(value, &deeper, depth + 1, found);
        }
    })
}
