//! The entries of a plain-text sitemap, and the sitemaps that a robots.txt names.

use std::ops::ControlFlow;

use url::Url;

use super::links::{self, Listed};
use crate::lines::{Lines, TextLine};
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
    let is_robots = texts().any(|text| robots_field(text).is_some());
    if !is_robots && texts().filter(|text| links::is_link(text)).count() * 2 < texts().count() {
        return Err(InputError::Unsupported {
            kind: "not a sitemap".to_owned(),
            fix: "give the URL of the site's robots.txt, which usually names its sitemaps. If \
                  this is a block page, give --reject-text some of its words, so that --escalate \
                  can get past it",
        });
    }
    let mut names_any = false;
    while let Some(line) = lines.next()? {
        let (link, listed) = match line.trimmed() {
            text if is_robots => (sitemap_in(text), Listed::Sitemap),
            text => (Some(text).filter(|text| !text.starts_with('#')), Listed::Page),
        };
        let Some(link) = link else { continue };
        let entry = match line.problem.clone() {
            Some(problem) => Err(BadLine::new(link, problem)),
            None if is_robots || links::is_link(link) => links::entry(link, listed, base),
            None => Err(BadLine::new(link, Problem::NotAUrl)),
        };
        names_any = true;
        if each(Line::bare(line.number, entry)).is_break() {
            break;
        }
    }
    (names_any || !is_robots).then_some(()).ok_or_else(|| InputError::Unsupported {
        kind: "a robots.txt that names no sitemap".to_owned(),
        fix: "try the site's /sitemap.xml",
    })
}

/// The sitemap that a line of a robots.txt names.
fn sitemap_in(line: &str) -> Option<&str> {
    let text = line.split('#').next()?;
    match robots_field(text) {
        Some(("sitemap", link)) if !link.trim().is_empty() => Some(link),
        // Some sites leave the field's name out.
        None if links::is_link(text) && text.to_ascii_lowercase().contains("sitemap") => Some(text),
        _ => None,
    }
}
