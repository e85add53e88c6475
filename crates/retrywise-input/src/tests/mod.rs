mod arrays;
mod cells;
mod limits;
mod properties;
mod sitemaps;
mod text;
mod workbooks;

use std::io::Write;
use std::ops::ControlFlow;
use std::path::Path;

use super::*;

/// What reading `bytes` gives, as if piped from a file called `name`.
fn try_read(
    name: &str,
    bytes: &[u8],
    options: &Options,
) -> Result<(Vec<Line>, Vec<Note>), InputError> {
    let mut lines = Vec::new();
    let notes = read_stream(bytes, Some(Path::new(name)), options, &mut |line| {
        lines.push(line);
        ControlFlow::Continue(())
    })?;
    Ok((lines, notes))
}

fn lines(name: &str, bytes: impl AsRef<[u8]>) -> Vec<Line> {
    try_read(name, bytes.as_ref(), &Options::default()).unwrap().0
}

/// Each row as `NUMBER [ID] URL`, or `NUMBER [ID] !Problem`.
fn summary(lines: &[Line]) -> Vec<String> {
    let describe = |line: &Line| {
        let id = line.ids.iter().map(|id| format!(" [{id}]")).collect::<String>();
        match &line.entry {
            Ok(entry) if entry.parts.is_sitemap => {
                format!("{} sitemap {}", line.number, entry.url)
            }
            Ok(entry) => format!("{}{id} {}", line.number, entry.url),
            Err(bad) => format!("{}{id} !{:?}", line.number, bad.problem),
        }
    };
    lines.iter().map(describe).collect()
}

#[track_caller]
fn assert_reads(name: &str, bytes: impl AsRef<[u8]>, expected: &[&str]) {
    assert_eq!(summary(&lines(name, bytes)), expected);
}

fn error(name: &str, bytes: impl AsRef<[u8]>) -> String {
    try_read(name, bytes.as_ref(), &Options::default()).unwrap_err().to_string()
}

fn notes(name: &str, bytes: impl AsRef<[u8]>) -> Vec<String> {
    let (_, notes) = try_read(name, bytes.as_ref(), &Options::default()).unwrap();
    notes.iter().map(Note::to_string).collect()
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(bytes.as_ref()).unwrap();
    packed.finish().unwrap()
}
