//! Makes a request of a link in a sitemap.

use url::Url;

use crate::{BadLine, Entry, Problem, address};

/// What a link's place in its sitemap says that it leads to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Listed {
    Page,
    Sitemap,
}

/// `base` is the sitemap's own URL, which a file lacks.
pub(super) fn entry(link: &str, listed: Listed, base: Option<&Url>) -> Result<Entry, BadLine> {
    let link = address::trim(link);
    let url = resolve(link, base).map_err(|problem| BadLine::new(link, problem))?;
    // Some sites list their sitemaps among their pages. A name that leaves no doubt spares that
    // sitemap the rendering and the checks of a page.
    let lower_case = url.to_ascii_lowercase();
    let after_host = lower_case.splitn(4, '/').nth(3).unwrap_or_default();
    let path = after_host.split(['?', '#']).next().unwrap_or_default();
    let is_xml = path.ends_with(".xml") || path.ends_with(".gz");
    if listed == Listed::Sitemap || is_xml && path.contains("sitemap") {
        return Ok(Entry::sitemap(url));
    }
    Ok(Entry { may_be_sitemap: is_xml || after_host.contains("sitemap"), ..Entry::bare(url) })
}

/// Whether a text is plainly a link, where any other words could stand.
pub(super) fn is_link(text: &str) -> bool {
    let text = address::trim(text);
    address::has_scheme(text) || text.starts_with('/') || text.starts_with("www.")
}

/// A whole URL stays as it was written.
fn resolve(link: &str, base: Option<&Url>) -> Result<String, Problem> {
    let own_host = base.and_then(Url::host_str).map(|host| host.trim_start_matches("www."));
    let first_word = link.split(['/', ':', '?']).next().unwrap_or_default();
    // Any other first word, such as `about.us`, is more likely a path than a host.
    let starts_with_a_host = first_word.starts_with("www.") || Some(first_word) == own_host;
    match base {
        _ if link.is_empty() => Err(Problem::NoUrl),
        _ if address::has_scheme(link) => Ok(link.to_owned()),
        _ if starts_with_a_host => Ok(format!("{}://{link}", base.map_or("https", Url::scheme))),
        _ if link.contains(char::is_control) || Url::parse(link).is_ok() => Err(Problem::NotAUrl),
        Some(base) => base.join(link).map(String::from).map_err(|_| Problem::NotAUrl),
        None if link.starts_with("//") => Ok(format!("https:{link}")),
        None => Err(Problem::Relative),
    }
}
