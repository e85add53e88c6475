//! An untidy shop: what each of its URLs holds on a given day.

mod html;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::dice::Dice;

/// How many products a sitemap covers. Those with higher numbers exist, unlisted.
const CATALOGUE: usize = 500;
const SOLD_OUT_PERCENT: usize = 8;
const WITHDRAWN_PERCENT: usize = 3;
/// A product's price and stock are drawn again after one of these numbers of days.
const DAYS_A_PRICE: [u32; 5] = [1, 7, 30, 30, 90];
/// Whether it is withdrawn is drawn again after this many.
const DAYS_A_SEASON: u32 = 30;

/// Every shop's catalogue, under one seed and on one day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shop {
    pub(crate) seed: u64,
    pub(crate) day: u32,
}

/// What a shop answers with status 200.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    Product {
        sku: u32,
        cents: u32,
    },
    SoldOut {
        sku: u32,
    },
    /// A page that says that the product is withdrawn.
    Notice,
    /// The home page, in place of a withdrawn product.
    Redirect,
    Home,
    Sitemap(Shop),
}

impl Shop {
    /// None is a 404. Any path but the home page's and the sitemap's is a product.
    pub(crate) fn content(self, url: &str) -> Option<Content> {
        match url.splitn(4, '/').nth(3).unwrap_or_default() {
            "" => Some(Content::Home),
            "sitemap.xml" => Some(Content::Sitemap(self)),
            _ => self.product(Dice(xxh3_64_with_seed(url.as_bytes(), self.seed))),
        }
    }

    fn product(self, dice: Dice) -> Option<Content> {
        // Products do not all turn on the same day.
        let age = self.day.wrapping_add(dice.roll("age", 0) as u32);
        if dice.percentile("withdrawn", age / DAYS_A_SEASON) < WITHDRAWN_PERCENT {
            return dice.pick("farewell", &[None, Some(Content::Notice), Some(Content::Redirect)]);
        }
        let sku = (dice.roll("sku", 0) % 1_000_000) as u32;
        let version = age / dice.pick("pace", &DAYS_A_PRICE);
        if dice.percentile("stock", version) < SOLD_OUT_PERCENT {
            return Some(Content::SoldOut { sku });
        }
        let usual_cents = 1000 + 100 * dice.percentile("price", 0);
        let discount = usual_cents * dice.percentile("discount", version) / 400;
        Some(Content::Product { sku, cents: (usual_cents - discount) as u32 })
    }

    /// The URLs in the sitemap of the shop at `origin`, which drops withdrawn products.
    fn listed(self, origin: &str) -> impl Iterator<Item = String> {
        (0..CATALOGUE).map(move |number| product_url(origin, number)).filter(move |url| {
            matches!(self.content(url), Some(Content::Product { .. } | Content::SoldOut { .. }))
        })
    }
}

impl Content {
    /// Whether a price monitor pays for it and gets no price.
    pub(crate) fn is_unpriced(self) -> bool {
        matches!(self, Self::SoldOut { .. } | Self::Notice | Self::Redirect)
    }

    pub(crate) fn media_type(self) -> &'static str {
        match self {
            Self::Sitemap(_) => "application/xml",
            _ => "text/html; charset=utf-8",
        }
    }
}

pub(crate) fn product_url(origin: &str, number: usize) -> String {
    format!("{origin}/product/{number}")
}
