//! Untidy shops behind ZenRows: sold-out and withdrawn products, walls, shells and noise.

use std::hash::{DefaultHasher, Hash, Hasher};

use retrywise_core::*;

use crate::rig::*;
use crate::schedule::Seen;

/// The README's recipe, with a check that spares these tests a parse of each good page.
pub(crate) const RECIPE: &str = "escalate = true; expect_text = 'class=price'; concurrency = 20";

pub(crate) const CHALLENGE: &str =
    "<title>One moment</title><script>window._cf_chl_opt={}</script>";
pub(crate) const SHELL: &str =
    "<html><body><div id=root></div><script src=/app.js></script></body></html>";

/// What a URL gives to a tier that is too cheap for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Guard {
    /// A known block page, billed. It needs premium proxies.
    Challenge,
    /// The same as a free 422.
    Refusal,
    /// The shop's own wall, of three lines.
    BareWall,
    /// The shop's own wall, with its menu and footer.
    DressedWall,
    /// It needs a browser.
    Shell,
    /// The whole product page but for its price, which a script fills in.
    ScriptedPrice,
}

#[derive(Clone, Debug)]
pub(crate) struct Shop {
    pub(crate) host: String,
    pub(crate) products: usize,
    /// Each guard, with the percentage of URLs that it has. The first that applies counts.
    pub(crate) guards: Vec<(Guard, u64)>,
    /// Percentages of its products.
    pub(crate) sold_out: u64,
    pub(crate) withdrawn: u64,
    /// Its product pages have JSON-LD.
    pub(crate) has_markup: bool,
    pub(crate) seed: u64,
}

impl Shop {
    pub(crate) fn new(host: &str, products: usize) -> Self {
        let (host, guards) = (host.to_owned(), Vec::new());
        Self { host, products, guards, sold_out: 6, withdrawn: 2, has_markup: true, seed: 0 }
    }

    pub(crate) fn guarded(mut self, guard: Guard, percent: u64) -> Self {
        self.guards.push((guard, percent));
        self
    }

    pub(crate) fn urls(&self) -> impl Iterator<Item = String> {
        (0..self.products).map(|product| format!("https://{}/p/{product}", self.host))
    }

    /// How many of its products have a price.
    pub(crate) fn priced(&self) -> usize {
        let has_a_price = |&it: &usize| !self.is_withdrawn(it) && !self.is_sold_out(it);
        (0..self.products).filter(has_a_price).count()
    }

    /// The bill of someone who knew each URL's tier, and asked once for each.
    pub(crate) fn least(&self) -> u64 {
        let price = |product| match self.guard(product) {
            None => 1,
            Some(Guard::Shell | Guard::ScriptedPrice) => 5,
            Some(_) => 10,
        };
        (0..self.products).map(price).sum()
    }

    pub(crate) fn reply(&self, request: &Request) -> Reply {
        let product = product(request);
        let (has_a_browser, is_premium) =
            (request.param("js_render").is_some(), request.param("premium_proxy").is_some());
        let html = match self.guard(product) {
            Some(Guard::Refusal) if !is_premium => return problem(422, "RESP001"),
            Some(Guard::Challenge) if !is_premium => CHALLENGE.to_owned(),
            Some(Guard::BareWall) if !is_premium => "<h1>Are you human?</h1>".to_owned(),
            Some(Guard::DressedWall) if !is_premium => self.dress(product, "Checking you", ""),
            Some(Guard::Shell) if !has_a_browser => SHELL.to_owned(),
            _ if self.is_withdrawn(product) => self.dress(product, "We no longer sell this", ""),
            Some(Guard::ScriptedPrice) if !has_a_browser => self.product_page(product, false),
            _ => self.product_page(product, !self.is_sold_out(product)),
        };
        html_page(&html)
    }

    pub(crate) fn product_page(&self, product: usize, has_a_price: bool) -> String {
        let letter = |nth| char::from(b'a' + (self.draw(product, nth) % 26) as u8);
        let name: String = ["a", "b", "c", "d", "e"].map(letter).iter().collect();
        let stock = if self.is_sold_out(product) { "OutOfStock" } else { "InStock" };
        let data = format!(r#"{{"@type": "Product", "offers": {{"availability": "{stock}"}}}}"#);
        let markup = format!("<script type=application/ld+json>{data}</script>");
        let markup = if self.has_markup { &markup } else { "" };
        let price = if has_a_price { "<b class=price>9.99</b>" } else { "<b>Out of stock</b>" };
        self.dress(product, &name, &format!("{markup}{price}<p>{}</p>", "Well made. ".repeat(20)))
    }

    fn dress(&self, product: usize, heading: &str, main: &str) -> String {
        let (token, footer) = (self.draw(product, "token"), "Free returns. ".repeat(40));
        format!(
            "<html><title>Shop</title><nav><a href=/?t={token}>Home</a></nav><h1>{heading}</h1>\
             {main}<footer>{footer}</footer></html>"
        )
    }

    fn guard(&self, product: usize) -> Option<Guard> {
        let applies = |&&(guard, percent): &&(Guard, u64)| {
            self.draw(product, &format!("{guard:?}")) % 100 < percent
        };
        self.guards.iter().find(applies).map(|&(guard, _)| guard)
    }

    fn is_sold_out(&self, product: usize) -> bool {
        self.draw(product, "stock") % 100 < self.sold_out
    }

    fn is_withdrawn(&self, product: usize) -> bool {
        self.draw(product, "gone") % 100 < self.withdrawn
    }

    fn draw(&self, product: usize, what: &str) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.seed, &self.host, product, what).hash(&mut hasher);
        hasher.finish()
    }
}

pub(crate) fn html_page(html: &str) -> Reply {
    status(200).header("content-type", "text/html").body(html)
}

pub(crate) fn product(request: &Request) -> usize {
    request.url().rsplit('/').next().unwrap().parse().unwrap()
}

/// Runs the shops' URLs, one shop after another, as one list.
pub(crate) fn visit(policy: &str, shops: &[Shop]) -> Seen {
    crate::schedule::drive(policy, shops.iter().flat_map(Shop::urls), |request, _| {
        shops.iter().find(|shop| shop.host == request.host()).unwrap().reply(request)
    })
}
