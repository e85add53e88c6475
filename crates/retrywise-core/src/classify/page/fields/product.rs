//! The product schema: one product and one of its offers, out of all that a page marks up.
//!
//! No choice here depends on the order of the markup, which some shops shuffle from day to day.

use std::cmp::Reverse;
use std::collections::HashSet;

use url::Url;

use super::price::Price;
use super::subject::{Subject, keep_best};
use crate::classify::page::content::Content;
use crate::classify::page::items::{Item, Items, MICRODATA, RDFA, Value, term};
use crate::classify::page::tree::{Tree, collapse, unescape};
use crate::policy::{Marks, Places, Schema, Stock};

const LONGEST_NAME: usize = 4 << 10;

/// What a page says of its product.
#[derive(Default)]
pub(in crate::classify::page) struct Listing {
    sku: Option<String>,
    name: Option<String>,
    price: Option<String>,
    currency: Option<String>,
    availability: Option<&'static str>,
}

struct Offer<'a> {
    item: Item<'a>,
    /// The product or the variant that is offered.
    product: Item<'a>,
    price: Option<Price>,
    currency: Option<String>,
    availability: Option<&'static str>,
}

impl Listing {
    /// From JSON-LD, then microdata, RDFa and `<meta>` tags. The whole page is parsed only if
    /// JSON-LD leaves a gap that its other markup may fill.
    pub(in crate::classify::page) fn read(
        schema: &'static Schema,
        page: &Content<'_>,
        metadata: &Tree,
        json_ld: &Items,
        url: Option<&Url>,
    ) -> Self {
        let mut subject = Subject::of(metadata, url);
        let mut listing = schema.listing(json_ld, &subject, true);
        for syntax in [MICRODATA, RDFA] {
            let types = [&schema.types, &schema.types_if_offered, &schema.offer_types];
            let has_a_gap = schema.names().iter().any(|name| listing.get(name).is_none());
            if has_a_gap && syntax.may_declare(page.source(), types.into_iter().flatten()) {
                subject.add_name(listing.name.as_deref().unwrap_or_default());
                let items = Items::of_elements(page.tree(), &syntax);
                listing.fill(schema.listing(&items, &subject, listing.name.is_none()));
            }
        }
        listing.fill(schema.listing_in_tags(metadata));
        listing
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        match name {
            "sku" => self.sku.as_deref(),
            "name" => self.name.as_deref(),
            "price" => self.price.as_deref(),
            "currency" => self.currency.as_deref(),
            "availability" => self.availability,
            _ => None,
        }
    }

    pub(in crate::classify::page) fn is_sold_out(&self, schema: &Schema) -> bool {
        schema.stock.is_sold_out(self.availability)
    }

    /// Fills the missing values from another syntax's listing. A currency is taken only with its
    /// own price.
    fn fill(&mut self, other: Self) {
        if self.price.is_none() && other.price.is_some() {
            (self.price, self.currency) = (other.price, other.currency.or(self.currency.take()));
        } else if other.price.is_none() || other.price == self.price {
            self.currency = self.currency.take().or(other.currency);
        }
        self.sku = self.sku.take().or(other.sku);
        self.name = self.name.take().or(other.name);
        self.availability = self.availability.or(other.availability);
    }
}

impl Schema {
    fn listing(&'static self, items: &Items, subject: &Subject, may_assume: bool) -> Listing {
        let has_a_price = |product| self.offers(product).iter().any(|offer| offer.price.is_some());
        let products = subject.choose(self.candidates(items), has_a_price, may_assume);
        let mut offers: Vec<_> =
            products.iter().flat_map(|&product| self.offers(product)).collect();
        let as_a_variant = |item| subject.closeness(item).saturating_sub(1);
        let best =
            keep_best(&mut offers, |offer| (as_a_variant(offer.item), as_a_variant(offer.product)));
        // An offer's sku may be one variant's, so it counts only if all of them have the same.
        let sku_of = |item| self.text(item, &self.sku);
        let of_offers = sole(offers.iter().filter_map(|offer| sku_of(offer.item)));
        let sku = (of_offers.clone().filter(|_| best >= Some((1, 0))))
            .or_else(|| sole(offers.iter().filter_map(|offer| sku_of(offer.product))))
            .or_else(|| sole(products.iter().copied().filter_map(sku_of)))
            .or(of_offers);
        let names = products.iter().filter_map(|&product| self.text(product, &self.title));
        let name = names.min_by(|one, other| (one.len(), one).cmp(&(other.len(), other)));
        let listing = Listing { sku, name, ..self.best_offer(offers) };
        if items.is_spent() { Listing::default() } else { listing }
    }

    /// The products, less those that are another's variants. A page with none may have a bare offer.
    fn candidates<'a>(&self, items: &'a Items) -> Vec<Item<'a>> {
        let is_offered = |item: &Item<'_>| !item.at("offers").is_empty();
        let mut products: Vec<_> = items.iter().filter(|item| item.is_a(&self.types)).collect();
        let variants: HashSet<_> =
            products.iter().flat_map(|group| group.items("hasVariant")).collect();
        products.retain(|product| !variants.contains(product));
        if products.is_empty() {
            products.extend(
                items.iter().filter(|item| item.is_a(&self.types_if_offered)).filter(is_offered),
            );
        }
        if products.is_empty() {
            products.extend(
                items.iter().filter(|item| item.is_a(&self.offer_types) && item.is_top_level()),
            );
        }
        products
    }

    /// A product's offers and its variants', and those within an `AggregateOffer`. Some shops put
    /// the price on the product itself.
    fn offers<'a>(&'static self, group: Item<'a>) -> Vec<Offer<'a>> {
        let mut offers = Vec::new();
        for product in [group].into_iter().chain(group.items("hasVariant")) {
            let unnamed = product.items(Items::UNNAMED).filter(|item| item.is_a(&self.offer_types));
            let outer: Vec<_> = product.items("offers").chain(unnamed).collect();
            let inner = outer.iter().flat_map(|outer| outer.items("offers"));
            let all = [product].into_iter().chain(outer.iter().copied()).chain(inner);
            let all =
                all.filter(|item| !item.has_any(&self.skip)).map(|item| self.offer(item, product));
            let says_something = |offer: &Offer<'_>| {
                offer.price.is_some() || offer.currency.is_some() || offer.availability.is_some()
            };
            offers.extend(all.filter(says_something));
        }
        offers
    }

    fn offer<'a>(&'static self, item: Item<'a>, product: Item<'a>) -> Offer<'a> {
        let currency = self.values(item, &self.currency, |value| currency(value.text()?));
        let currency = sole(currency.into_iter());
        let prices = self.values(item, &self.price, |value| match value {
            Value::Number(number) => Price::of_number(number),
            _ => Price::of_text(value.text()?, currency.as_deref(), &self.decimals),
        });
        let words = self.values(item, &self.availability, |value| self.stock.word(value.link()?));
        let availability = words.into_iter().min_by_key(|&word| self.stock.rank(Some(word)));
        Offer { item, product, price: prices.into_iter().min(), currency, availability }
    }

    /// The cheapest offer that can be bought new. Prices in several currencies cannot be compared.
    fn best_offer(&self, mut offers: Vec<Offer<'_>>) -> Listing {
        let stock = &self.stock;
        let easiest = |offers: &[Offer<'_>]| {
            let words = offers.iter().filter_map(|offer| offer.availability);
            words.min_by_key(|&word| stock.rank(Some(word)))
        };
        let currencies = |offers: &[Offer<'_>]| -> HashSet<_> {
            offers.iter().filter_map(|offer| offer.currency.clone()).collect()
        };
        keep_best(&mut offers, |offer| !offer.item.has_any(&self.last_resort));
        let (availability, currency) = (easiest(&offers), sole(currencies(&offers).into_iter()));
        offers.retain(|offer| offer.price.is_some());
        if currencies(&offers).len() > 1 {
            return Listing { availability, ..Listing::default() };
        }
        let currency = sole(currencies(&offers).into_iter()).or(currency);
        // An `AggregateOffer` seldom says whether its lowest price can be had, where its offers do.
        keep_best(&mut offers, |offer| match offer.availability {
            Some(word) => !stock.is_sold_out(Some(word)),
            None => availability.is_none(),
        });
        keep_best(&mut offers, |offer| Reverse(offer.price));
        let price = offers.first().and_then(|offer| offer.price).map(|price| price.to_string());
        Listing { price, currency, availability, ..Listing::default() }
    }

    /// The readable values at the first of the paths that has any.
    fn values<'a, T>(
        &self,
        item: Item<'a>,
        places: &Places,
        read: impl Fn(Value<'a>) -> Option<T>,
    ) -> Vec<T> {
        let without = |marks: &[&Marks]| {
            let at =
                |path: &String| item.at_unless(path, marks).into_iter().filter_map(&read).collect();
            places.paths.iter().map(at).find(|values: &Vec<T>| !values.is_empty())
        };
        without(&[&self.skip, &self.last_resort])
            .or_else(|| without(&[&self.skip]))
            .unwrap_or_default()
    }

    /// The first text at these places, unescaped, since JSON-LD often keeps its HTML's escapes.
    fn text(&self, item: Item<'_>, places: &Places) -> Option<String> {
        let text = |value: Value<'_>| {
            let text = value.text().filter(|text| text.len() <= LONGEST_NAME)?;
            Some(collapse(&unescape(text))).filter(|text| !text.is_empty())
        };
        self.values(item, places, text).into_iter().next()
    }

    fn listing_in_tags(&'static self, page: &Tree) -> Listing {
        fn first<T: PartialEq>(
            page: &Tree,
            places: &Places,
            read: impl Fn(&str) -> Option<T>,
        ) -> Option<T> {
            places.tags.iter().find_map(|tag| sole(page.meta(tag).filter_map(|text| read(&text))))
        }
        let text = |text: &str| Some(collapse(text)).filter(|text| !text.is_empty());
        let currency = first(page, &self.currency, currency);
        let price = first(page, &self.price, |text| {
            Price::of_text(text, currency.as_deref(), &self.decimals)
        });
        // Every page has a title, so it counts as a name only on a product's page.
        let is_a_product = price.is_some()
            || page.meta("og:type").any(|kind| matches!(term(&kind), "product" | "product.item"));
        Listing {
            sku: first(page, &self.sku, text),
            name: first(page, &self.title, text).filter(|_| is_a_product),
            price: price.map(|price| price.to_string()),
            currency,
            availability: first(page, &self.availability, |text| self.stock.word(text)),
        }
    }
}

impl Stock {
    /// schema.org's word for a URL such as `https://schema.org/InStock`, or for `in stock`.
    fn word(&'static self, text: &str) -> Option<&'static str> {
        let letters: String = term(text).chars().filter(char::is_ascii_alphabetic).collect();
        let mut words = self.for_sale.iter().chain(&self.sold_out);
        let word = words.find(|word| word.eq_ignore_ascii_case(&letters));
        word.or_else(|| self.synonyms.get(&letters.to_ascii_lowercase())).map(String::as_str)
    }

    fn rank(&self, word: Option<&str>) -> Option<usize> {
        self.for_sale.iter().chain(&self.sold_out).position(|known| Some(known.as_str()) == word)
    }

    fn is_sold_out(&self, word: Option<&str>) -> bool {
        self.rank(word).is_some_and(|rank| rank >= self.for_sale.len())
    }
}

/// An ISO 4217 code. A sign such as `$` could be any of several.
fn currency(text: &str) -> Option<String> {
    let code = text.trim();
    let is_a_code = code.len() == 3 && code.bytes().all(|byte| byte.is_ascii_alphabetic());
    is_a_code.then(|| code.to_ascii_uppercase())
}

/// The common value, if all the values are equal.
fn sole<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    let first = values.next()?;
    values.all(|other| other == first).then_some(first)
}
