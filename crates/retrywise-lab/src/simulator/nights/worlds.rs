//! Seeded histories: the sandbox's shops, and some that are made to be hard for a planner.

use std::collections::BTreeSet;

use strum::{Display, EnumMessage, EnumString, IntoStaticStr, VariantArray};

use super::history::{History, Page, Sitemap};
use crate::dice::Dice;
use crate::shop::{Dates, Habits, Shop, product_url};
use crate::simulator::SetupError;
use crate::{Model, Scenario};

const PAGES_A_SECTION: u32 = 100;
/// A section of documentation has one of these chances, in percent, that a page is edited in a day.
const EDITED_PERCENT: [usize; 5] = [0, 0, 1, 2, 8];
/// About one day in this many rebuilds the documentation, which changes this percentage of its pages.
const DAYS_A_REBUILD: u32 = 20;
const REBUILT_PERCENT: usize = 80;

/// A named way for pages to change. Users read each one's comment as its description.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Display, EnumMessage, EnumString, IntoStaticStr, VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum World {
    /// The sandbox's four shops, with their tiers and sitemaps
    Shops,
    /// One shop with no sitemap, whose offers come and go every seventh day
    WeeklyOffers,
    /// Quiet and busy sections, and about one day in 20 on which most pages change
    Documentation,
    /// Sites of six products, in folders of two, with no sitemaps
    TinySections,
    /// One shop whose honest lastmod stops moving halfway through
    LastmodFreezes,
    /// One shop whose honest lastmod says today from halfway through
    LastmodSaysToday,
}

impl World {
    /// Every world, in the order to list them.
    pub fn all() -> &'static [Self] {
        Self::VARIANTS
    }

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// What happens, in one line.
    pub fn description(self) -> &'static str {
        self.get_documentation().expect("each variant has a comment")
    }

    /// What this many of its pages go through in this many nights.
    pub fn history(self, pages: u32, nights: u32, seed: u64) -> Result<History, SetupError> {
        let mut history = History::empty(pages, nights)?;
        let halfway = nights.div_ceil(2);
        let one_shop = |host: &str, sitemap| {
            let url = |number| product_url(&format!("https://{host}"), number);
            (0..pages as usize).map(|number| Page { sitemap, ..Page::new(url(number)) }).collect()
        };
        let products: Vec<_> = match self {
            Self::Shops => shops(pages, seed),
            // The sandbox's walled shop is the one with offers.
            Self::WeeklyOffers => one_shop("walled.test", Sitemap::Silent),
            Self::TinySections => (0..pages)
                .map(|n| Page::new(format!("https://site{}.test/{}/{n}", n / 6, n / 2)))
                .collect(),
            Self::LastmodFreezes => one_shop("site.test", Sitemap::FrozenFrom(halfway)),
            Self::LastmodSaysToday => one_shop("site.test", Sitemap::TodayFrom(halfway)),
            Self::Documentation => {
                (0..pages).for_each(|number| add_a_document(&mut history, number, seed));
                return Ok(history);
            }
        };
        history.sitemap_credits = sitemap_credits(&products, seed);
        for page in products {
            let product = Shop { seed, day: 0 }.product(&page.url);
            history.add(page, (0..=nights).map(|night| (night, product.on(night))));
        }
        Ok(history)
    }
}

/// Each product costs the least that gets it from the sandbox.
fn shops(pages: u32, seed: u64) -> Vec<Page> {
    let page = |url: String| Page {
        credits: least_credits(&url, seed),
        sitemap: match Habits::at(&url).sitemap {
            Some(Dates::Honest) => Sitemap::Honest,
            Some(Dates::AlwaysToday) => Sitemap::TodayFrom(0),
            Some(Dates::Omitted) | None => Sitemap::Silent,
        },
        ..Page::new(url)
    };
    Scenario::Shops.urls(pages as usize).into_iter().map(page).collect()
}

/// The price of every sitemap that dates some of these pages.
fn sitemap_credits(pages: &[Page], seed: u64) -> u64 {
    let dated = pages.iter().filter(|page| !matches!(page.sitemap, Sitemap::Silent));
    let hosts: BTreeSet<_> = dated.map(|page| &page.host).collect();
    hosts.into_iter().map(|host| least_credits(&format!("https://{host}/sitemap.xml"), seed)).sum()
}

fn least_credits(url: &str, seed: u64) -> u64 {
    Model::new(Scenario::Shops).seed(seed).best_answer(url).credits
}

fn add_a_document(history: &mut History, number: u32, seed: u64) {
    let (site, section) = (Dice(seed), number / PAGES_A_SECTION);
    let edited_percent = Dice(site.roll("section", section)).pick("pace", &EDITED_PERCENT);
    let page = Dice(site.roll("page", number));
    let changes = (1..=history.nights()).filter(|&night| {
        let is_rebuilt = site.roll("rebuild", night).is_multiple_of(DAYS_A_REBUILD.into());
        page.percentile("edit", night) < if is_rebuilt { REBUILT_PERCENT } else { edited_percent }
    });
    let url = format!("https://docs.test/section{section}/{number}");
    history.add(Page::new(url), [0].into_iter().chain(changes).map(|night| (night, night)));
}
