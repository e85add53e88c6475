//! The entries of a plain-text sitemap, and the sitemaps that a robots.txt names.

use std::ops::ControlFlow;

use url::Url;

use super::links::{self, Listed};
use crate::lines::{Lines, Lookahead, TextLine};
use crate::{BadLine, InputError, Line, Problem};

const ROBOTS_FIELDS: [&str; 5] = ["user-agent", "sitemap", "allow", "disallow", "crawl-delay"];

/// Whether a file opens as a robots.txt does.
pub(crate) fn is_robots(head: &[u8]) -> bool {
    let head = String::from_utf8_lossy(head);
    let mut lines = head.split(['\r', '\n']).map(str::trim);
    lines.find(|line| !line.is_empty() && !line.starts_with('#')).and_then(robots_field).is_some()
}

fn robots_field(line: &str) -> Option<(&'static str, &str)> {
    let (name, value) = line.split_once(':')?;
    let field = ROBOTS_FIELDS.into_iter().find(|field| name.trim().eq_ignore_ascii_case(field))?;
    Some((field, value))
}

pub(super) fn read(
    mut lines: Lines<'_>,
    base: Option<&Url>,
    each: &mut dyn FnMut(Line) -> ControlFlow<()>,
) -> Result<(), InputError> {
    let sample = lines.sample()?;
    let texts = || sample.iter().map(TextLine::trimmed).filter(|text| !text.starts_with('#'));
    if texts().any(|text| robots_field(text).is_some()) {
        return read_robots(lines, base, each);
    } else if texts().filter(|text| links::is_link(text)).count() * 2 < texts().count() {
        return Err(InputError::Unsupported {
            kind: "not a sitemap".to_owned(),
            fix: "give the URL of the site's robots.txt, which usually names its sitemaps",
        });
    }
    while let Some(line) = lines.next()? {
        let entry = match (line.trimmed(), line.problem.clone()) {
            (text, _) if text.starts_with('#') => continue,
            (text, Some(problem)) => Err(BadLine::new(text, problem)),
            (text, None) if links::is_link(text) => links::entry(text, Listed::Page, base),
            (text, None) => Err(BadLine::new(text, Problem::NotAUrl)),
        };
        if each(Line::bare(line.number, entry)).is_break() {
            break;
        }
    }
    Ok(())
}

fn read_robots(
    mut lines: Lines<'_>,
    base: Option<&Url>,
    each: &mut dyn FnMut(Line) -> ControlFlow<()>,
) -> Result<(), InputError> {
    let mut names_any = false;
    while let Some(line) = lines.next()? {
        let text = line.trimmed().split('#').next().unwrap_or_default();
        let link = match robots_field(text) {
            Some(("sitemap", link)) if !link.trim().is_empty() => link,
            // Some sites leave the field's name out.
            None if links::is_link(text) && text.to_ascii_lowercase().contains("sitemap") => text,
            _ => continue,
        };
        let entry = match line.problem.clone() {
            Some(problem) => Err(BadLine::new(link, problem)),
            None => links::entry(link, Listed::Sitemap, base),
        };
        names_any = true;
        if each(Line::bare(line.number, entry)).is_break() {
            break;
        }
    }
    names_any.then_some(()).ok_or_else(|| InputError::Unsupported {
        kind: "a robots.txt that names no sitemap".to_owned(),
        fix: "try the site's /sitemap.xml",
    })
}
