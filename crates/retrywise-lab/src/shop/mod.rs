//! Untidy shops: what each of their URLs holds on a given day.

mod html;
mod product;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::product::Product;
use crate::dice::Dice;
use crate::guard::Guard;

/// How many products a sitemap covers. Those with higher numbers exist, unlisted.
const CATALOGUE: usize = 500;
const CURRENCY: &str = "USD";

/// Every shop's catalogue, under one seed and on one day.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shop {
    pub(crate) seed: u64,
    pub(crate) day: u32,
}

/// What a shop answers with status 200.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Content {
    /// It has no price while it is sold out.
    Product {
        sku: u32,
        cents: Option<u32>,
    },
    /// A page that says that the product is withdrawn.
    Notice,
    /// The home page, in place of a withdrawn product.
    Redirect,
    Home,
    Sitemap(Shop),
    /// A page of the catalogue, numbered from 1.
    List(Shop, usize),
    Robots,
}

/// The ways in which one shop differs from the next.
#[derive(Clone, Copy)]
pub(crate) struct Habits {
    markup: Markup,
    /// None if it has no sitemap.
    pub(crate) sitemap: Option<Dates>,
    has_weekly_offers: bool,
}

/// How a page describes its product to machines.
#[derive(Clone, Copy)]
enum Markup {
    JsonLd,
    JsonLdGraph,
    Microdata,
    OpenGraph,
}

/// What a sitemap gives as `lastmod`.
#[derive(Clone, Copy)]
pub(crate) enum Dates {
    Honest,
    AlwaysToday,
    Omitted,
}

impl Habits {
    /// Those of the shop that has this URL.
    pub(crate) fn at(url: &str) -> Self {
        let guard = Guard::named_by(url.split('/').nth(2).unwrap_or_default());
        let (markup, sitemap) = match guard {
            Guard::Open | Guard::Captcha => (Markup::JsonLd, Some(Dates::Honest)),
            Guard::Scripts => (Markup::JsonLdGraph, Some(Dates::AlwaysToday)),
            Guard::Wall => (Markup::Microdata, Some(Dates::Omitted)),
            Guard::Blocklist => (Markup::OpenGraph, None),
        };
        Self { markup, sitemap, has_weekly_offers: guard == Guard::Wall }
    }
}

impl Shop {
    /// None is a 404. Any other path is a product.
    pub(crate) fn content(self, url: &str) -> Option<Content> {
        match url.splitn(4, '/').nth(3).unwrap_or_default() {
            "" => Some(Content::Home),
            "sitemap.xml" => Habits::at(url).sitemap.map(|_| Content::Sitemap(self)),
            "robots.txt" => Some(Content::Robots),
            path if path.starts_with("list/") => {
                let number = path["list/".len()..].parse().ok();
                number
                    .filter(|number| (1..=CATALOGUE).contains(number))
                    .map(|number| Content::List(self, number))
            }
            _ => self.product(url).on(self.day),
        }
    }

    /// The table that a price monitor of these products should have today, as CSV.
    pub(crate) fn truth(self, urls: &[String]) -> String {
        let row = |url: &String| match self.content(url) {
            Some(Content::Product { sku, cents }) => {
                let (name, availability) = (name(sku), availability(cents));
                let price = cents.map(|cents| format!("{},{CURRENCY}", dollars(cents)));
                let price = price.as_deref().unwrap_or(",");
                format!("{url},{sku:06},{name},{price},{availability},false\n")
            }
            _ => format!("{url},,,,,,true\n"),
        };
        let heading = "url,sku,name,price,currency,availability,missing\n".to_owned();
        [heading].into_iter().chain(urls.iter().map(row)).collect()
    }

    pub(crate) fn product(self, url: &str) -> Product {
        let dice = Dice(xxh3_64_with_seed(url.as_bytes(), self.seed));
        Product::new(dice, Habits::at(url).has_weekly_offers)
    }

    /// The URLs in the sitemap of the shop at `origin`, which drops withdrawn products.
    fn listed(self, origin: &str) -> impl Iterator<Item = String> {
        let urls = (0..CATALOGUE).map(move |number| product_url(origin, number));
        urls.filter(move |url| matches!(self.content(url), Some(Content::Product { .. })))
    }
}

impl Content {
    /// Whether a price monitor pays for it and gets no price.
    pub(crate) fn is_unpriced(self) -> bool {
        matches!(self, Self::Product { cents: None, .. } | Self::Notice | Self::Redirect)
    }

    pub(crate) fn media_type(self) -> &'static str {
        match self {
            Self::Sitemap(_) => "application/xml",
            Self::Robots => "text/plain",
            _ => "text/html; charset=utf-8",
        }
    }
}

pub(crate) fn product_url(origin: &str, number: usize) -> String {
    format!("{origin}/product/{number}")
}

fn name(sku: u32) -> String {
    const COLOURS: [&str; 5] = ["Red", "Green", "Blue", "Black", "White"];
    const GOODS: [&str; 7] =
        ["kettle", "lamp", "rucksack", "teapot", "blanket", "stool", "umbrella"];
    format!("{} {}", COLOURS[sku as usize % COLOURS.len()], GOODS[sku as usize % GOODS.len()])
}

/// In schema.org's words.
fn availability(cents: Option<u32>) -> &'static str {
    if cents.is_some() { "InStock" } else { "OutOfStock" }
}

fn dollars(cents: u32) -> f64 {
    f64::from(cents) / 100.0
}
