//! A shop's pages as text.

use jiff::SignedDuration;
use jiff::civil::{Date, date};
use serde_json::{Value, json};

use super::{CURRENCY, Content, Dates, Habits, Markup, Shop, availability, dollars, name};
use crate::PAGE_TEXT;
use crate::page::escape;

/// The date that sitemaps give for day 0.
const FIRST_DAY: Date = date(2026, 1, 1);

impl Content {
    /// The body, for the shop at `origin`. `noise` makes it differ from every other answer's.
    pub(crate) fn body(self, origin: &str, noise: u64) -> String {
        match self {
            Self::Product { sku, cents } => product(Habits::at(origin).markup, sku, cents, noise),
            Self::Notice => {
                let notice = "<h1>Sorry</h1>\n<p>This product is no longer available.</p>";
                layout("Sorry", "", notice, noise)
            }
            // It has prices, so only its URL tells it from a product.
            Self::Home | Self::Redirect => {
                let offer = "<h1>Welcome</h1>\n\
                    <p>Today's offer: a kettle for <span class=\"price\">$9.99</span></p>";
                layout("Welcome", "", offer, noise)
            }
            Self::Sitemap(shop) => sitemap(shop, origin),
            Self::List(shop, number) => layout("Products", "", &list(shop, origin, number), noise),
            Self::Robots => "User-agent: *\nDisallow: /basket\n".to_owned(),
        }
    }
}

fn product(markup: Markup, sku: u32, cents: Option<u32>, noise: u64) -> String {
    let for_sale = match cents.map(dollars) {
        Some(price) => format!("<p class=\"price\">${price:.2}</p><button>Add to basket</button>"),
        None => "<p class=\"sold-out\">Sold out</p>".to_owned(),
    };
    let name = name(sku);
    let mut main = format!(
        "<h1>{name}</h1>\n{for_sale}\n<p class=\"description\">Made to last, and sent within two \
         days. You can return it for any reason within a month.</p>"
    );
    let script = |data: Value| format!("<script type=\"application/ld+json\">{data}</script>");
    let head = match markup {
        Markup::JsonLd => {
            let mut data = json_ld(sku, cents, |price| format!("{price:.2}").into());
            data["@context"] = "https://schema.org".into();
            script(data)
        }
        Markup::JsonLdGraph => {
            let site = json!({ "@type": "WebSite", "name": "The shop" });
            let graph = [site, json_ld(sku, cents, Value::from)];
            script(json!({ "@context": "https://schema.org", "@graph": graph }))
        }
        Markup::Microdata => {
            main = microdata(sku, cents, &main);
            String::new()
        }
        Markup::OpenGraph => open_graph(sku, cents),
    };
    layout(&name, &head, &main, noise)
}

/// Some shops write a price as text, and some as a number.
fn json_ld(sku: u32, cents: Option<u32>, write_price: fn(f64) -> Value) -> Value {
    let availability = format!("https://schema.org/{}", availability(cents));
    let mut offer = json!({ "@type": "Offer", "availability": availability });
    if let Some(cents) = cents {
        offer["price"] = write_price(dollars(cents));
        offer["priceCurrency"] = CURRENCY.into();
    }
    json!({ "@type": "Product", "sku": format!("{sku:06}"), "name": name(sku), "offers": offer })
}

fn microdata(sku: u32, cents: Option<u32>, main: &str) -> String {
    let price = cents.map(dollars).map_or_else(String::new, |price| {
        format!(
            "<meta itemprop=\"price\" content=\"{price:.2}\">\
             <meta itemprop=\"priceCurrency\" content=\"{CURRENCY}\">"
        )
    });
    let (name, availability) = (name(sku), availability(cents));
    format!(
        "<div itemscope itemtype=\"https://schema.org/Product\">\n\
         <meta itemprop=\"name\" content=\"{name}\">{main}\n\
         <p>Item <span itemprop=\"sku\">{sku:06}</span></p>\n\
         <div itemprop=\"offers\" itemscope itemtype=\"https://schema.org/Offer\">{price}\
         <link itemprop=\"availability\" href=\"https://schema.org/{availability}\"></div>\n</div>"
    )
}

fn open_graph(sku: u32, cents: Option<u32>) -> String {
    let mut tags = vec![
        ("og:type", "product".to_owned()),
        ("og:title", name(sku)),
        ("product:retailer_item_id", format!("{sku:06}")),
        ("product:availability", if cents.is_some() { "in stock" } else { "out of stock" }.into()),
    ];
    if let Some(price) = cents.map(dollars) {
        tags.push(("product:price:amount", format!("{price:.2}")));
        tags.push(("product:price:currency", CURRENCY.into()));
    }
    let tag =
        |(property, content)| format!("\n<meta property=\"{property}\" content=\"{content}\">");
    tags.into_iter().map(tag).collect()
}

fn layout(title: &str, head: &str, main: &str, noise: u64) -> String {
    let (shoppers, tip, tip_dollars) = (2 + noise % 98, name(noise as u32), 5 + noise % 89);
    format!(
        "<!doctype html>\n<html lang=\"en\">\n\
         <head><meta charset=\"utf-8\"><title>{title}</title>\n\
         <meta name=\"csrf-token\" content=\"{noise:016x}\">{head}</head>\n\
         <body>\n<header><nav><a href=\"/\">Home</a> <a href=\"/sitemap.xml\">All products</a></nav>\
         </header>\n<main>{main}</main>\n\
         <aside>{shoppers} people are shopping now. You may also like: {tip}, ${tip_dollars}.99</aside>\n\
         <footer>The sandbox's {PAGE_TEXT} for a shop.</footer>\n</body>\n</html>\n"
    )
}

fn list(shop: Shop, origin: &str, number: usize) -> String {
    const PER_PAGE: usize = 20;
    let card = |url: String| {
        let path = url.strip_prefix(origin).unwrap_or_default();
        format!("<li><a class=\"card\" href=\"{path}?utm_source=list{number}\">See it</a></li>\n")
    };
    let mut urls = shop.listed(origin).skip((number - 1) * PER_PAGE);
    let cards: String = urls.by_ref().take(PER_PAGE).map(card).collect();
    let next =
        urls.next().map(|_| format!("<a rel=\"next\" href=\"/list/{}\">Next</a>", number + 1));
    format!(
        "<h1>Products</h1>\n<ul>{cards}</ul>\n<a class=\"card\" href=\"/basket\">Your basket</a>\n{}",
        next.unwrap_or_default()
    )
}

fn sitemap(shop: Shop, origin: &str) -> String {
    let entry = |url: String| {
        let day = match Habits::at(origin).sitemap {
            Some(Dates::Honest) => Some(shop.product(&url).last_edited(shop.day)),
            Some(Dates::AlwaysToday) => Some(shop.day),
            Some(Dates::Omitted) | None => None,
        };
        let lastmod = day.map_or_else(String::new, |day| {
            let date = FIRST_DAY.saturating_add(SignedDuration::from_hours(24 * i64::from(day)));
            format!("<lastmod>{date}</lastmod>")
        });
        format!("<url><loc>{}</loc>{lastmod}</url>\n", escape(&url))
    };
    let entries: String = shop.listed(origin).map(entry).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
         <urlset xmlns=\"http://www.sitemaps.org/schemas/sitemap/0.9\">\n{entries}</urlset>\n"
    )
}
