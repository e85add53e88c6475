//! A night on which one section changes and the rest of its site does not, as in a sale of hats.

use super::rates::{dot, posterior};
use super::row::{NightLength, PageModel, PageState, SiteModel};

/// The shares of a section that may change at once. `UNKNOWN` has the prior chance of each.
const SHARES: [f32; 3] = [0.0, 0.3, 0.95];
const UNKNOWN: [f32; 3] = [0.9996, 0.0002, 0.0002];
/// This many fetches are enough to tell whether a section has changed.
const ENOUGH_LOOKS: usize = 100;

/// Attributes to each section of a site the changes that the site's pace and sitemap do not
/// explain.
pub(super) fn learn(rows: &mut [PageModel], site: &SiteModel, night: &NightLength) {
    rows.iter_mut().for_each(|row| row.with_its_section = 0.0);
    let whole = rows.len();
    for part in [1, 2] {
        let sections = rows.chunk_by_mut(|one, other| one.place[..=part] == other.place[..=part]);
        for section in sections.filter(|section| section.len() < whole) {
            let share = share_changed(section, site, night);
            for row in section {
                row.with_its_section += (1.0 - row.with_its_section) * share;
            }
        }
    }
}

fn share_changed(section: &[PageModel], site: &SiteModel, night: &NightLength) -> f32 {
    let looks = section.iter().filter_map(|row| match row.state {
        PageState::Seen { has_changed } => Some((row.prospect(site, night).stale, has_changed)),
        _ => None,
    });
    let belief = looks.take(ENOUGH_LOOKS).fold(UNKNOWN, |belief, (stale, has_changed)| {
        let right = SHARES.map(|share| (1.0 - stale) * (1.0 - share));
        posterior(
            &belief,
            &right.map(|right| if has_changed { 1.0 - right } else { right }.max(1e-4)),
        )
    });
    // Subtract the prior, since the site's pace already accounts for it.
    (dot(&belief, &SHARES) - dot(&UNKNOWN, &SHARES)).max(0.0)
}
