//! A shop's pages as text.

use serde_json::json;

use super::{Content, Shop};
use crate::PAGE_TEXT;
use crate::page::escape;

const COLOURS: [&str; 5] = ["Red", "Green", "Blue", "Black", "White"];
const GOODS: [&str; 7] = ["kettle", "lamp", "rucksack", "teapot", "blanket", "stool", "umbrella"];

impl Content {
    /// The body, for the shop at `origin`. `noise` makes it differ from every other answer's.
    pub(crate) fn body(self, origin: &str, noise: u64) -> String {
        match self {
            Self::Product { sku, cents } => product(sku, Some(cents), noise),
            Self::SoldOut { sku } => product(sku, None, noise),
            Self::Notice => {
                layout("Sorry", "", "<p>This product is no longer available.</p>", noise)
            }
            // It has prices, so only its URL tells it from a product.
            Self::Home | Self::Redirect => {
                let offer = "<p>Today's offer: a kettle for <span class=\"price\">$9.99</span></p>";
                layout("Welcome", "", offer, noise)
            }
            Self::Sitemap(shop) => sitemap(shop, origin),
        }
    }
}

fn product(sku: u32, cents: Option<u32>, noise: u64) -> String {
    let number = sku as usize;
    let name = format!("{} {}", COLOURS[number % COLOURS.len()], GOODS[number % GOODS.len()]);
    let (offer, for_sale) = match cents.map(|cents| format!("{}.{:02}", cents / 100, cents % 100)) {
        Some(price) => (
            json!({
                "@type": "Offer",
                "price": price,
                "priceCurrency": "USD",
                "availability": "https://schema.org/InStock",
            }),
            format!("<p class=\"price\">${price}</p><button>Add to basket</button>"),
        ),
        None => (
            json!({ "@type": "Offer", "availability": "https://schema.org/OutOfStock" }),
            "<p class=\"sold-out\">Sold out</p>".to_owned(),
        ),
    };
    let data = json!({
        "@context": "https://schema.org",
        "@type": "Product",
        "sku": format!("{sku:06}"),
        "name": name,
        "offers": offer,
    });
    let head = format!("<script type=\"application/ld+json\">{data}</script>");
    let main = format!(
        "{for_sale}\n<p class=\"description\">Made to last, and sent within two days. \
         You can return it for any reason within a month.</p>"
    );
    layout(&name, &head, &main, noise)
}

fn layout(title: &str, head: &str, main: &str, noise: u64) -> String {
    let shoppers = 2 + noise % 98;
    format!(
        "<!doctype html>\n<html lang=\"en\">\n\
         <head><meta charset=\"utf-8\"><title>{title}</title>\n\
         <meta name=\"csrf-token\" content=\"{noise:016x}\">{head}</head>\n\
         <body>\n<header><nav><a href=\"/\">Home</a> <a href=\"/sitemap.xml\">All products</a></nav>\
         </header>\n<main><h1>{title}</h1>\n{main}</main>\n\
         <aside>{shoppers} people are shopping now.</aside>\n\
         <footer>The sandbox's {PAGE_TEXT} for a shop.</footer>\n</body>\n</html>\n"
    )
}

fn sitemap(shop: Shop, origin: &str) -> String {
    let entry = |url: String| format!("<url><loc>{}</loc></url>\n", escape(&url));
    let entries: String = shop.listed(origin).map(entry).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
         <urlset xmlns=\"http://www.sitemaps.org/schemas/sitemap/0.9\">\n{entries}</urlset>\n"
    )
}
