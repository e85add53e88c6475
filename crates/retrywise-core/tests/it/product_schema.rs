//! `schema = "product"`, on what the standards allow and on what shops write all the same.

use proptest::prelude::*;
use retrywise_core::Policy;
use serde_json::{Value, json};

use crate::fields::read_at;
use crate::rig::seeded;

const URL: &str = "https://shop.test/hat";

/// The five values with a `|` between them.
fn row_at(url: &str, html: &str) -> String {
    let fields = read_at(url, &Policy::default().schema("product"), html);
    let names = ["sku", "name", "price", "currency", "availability"];
    names.map(|name| fields[name].as_str().unwrap_or_default()).join("|")
}

fn row(html: &str) -> String {
    row_at(URL, html)
}

fn script(json: impl ToString) -> String {
    format!(r#"<script type="application/ld+json">{}</script>"#, json.to_string())
}

fn product(name: &str, offers: Value) -> Value {
    json!({"@type": "Product", "name": name, "offers": offers})
}

fn offer(price: impl Into<Value>, availability: &str) -> Value {
    json!({"@type": "Offer", "price": price.into(), "priceCurrency": "EUR", "availability": availability})
}

fn with_offers(offers: Value) -> String {
    row(&script(product("Hat", offers)))
}

#[test]
fn a_price_has_one_spelling_and_is_never_a_guess() {
    for (written, currency, price) in [
        (json!(19.9), "EUR", "19.9"),
        (json!(19.900000000000002), "EUR", "19.9"),
        (json!("19.90"), "EUR", "19.9"),
        (json!("19,90 €"), "EUR", "19.9"),
        (json!("1.299,00"), "EUR", "1299"),
        (json!("1 299,-"), "NOK", "1299"),
        (json!("$1,299"), "USD", "1299"),
        (json!("$.99"), "USD", "0.99"),
        (json!("Rs.1,29,999.50"), "INR", "129999.5"),
        (json!("CHF 1'299.50"), "CHF", "1299.5"),
        (json!("1.250.000"), "IDR", "1250000"),
        (json!("19.990"), "CLP", "19990"),
        (json!("19.990"), "USD", "19.99"),
        (json!("12,500"), "KWD", "12.5"),
        (json!("1.299 €"), "EUR", ""),
        (json!("10 - 20"), "EUR", ""),
        (json!("19 99"), "EUR", ""),
        (json!("{{ price }}"), "EUR", ""),
        (json!("-5"), "EUR", ""),
        (json!("0.00"), "EUR", ""),
    ] {
        let offer = json!({"price": written, "priceCurrency": currency});
        assert_eq!(with_offers(offer), format!("|Hat|{price}|{currency}|"), "{written}");
    }
}

#[test]
fn the_cheapest_offer_that_can_be_bought_new_counts_in_any_order() {
    let mut used = offer(5, "InStock");
    used["itemCondition"] = json!("https://schema.org/UsedCondition");
    let mut offers = [
        offer(30, "http://schema.org/InStock"),
        offer("20.00", "PreOrder"),
        offer(10, "OutOfStock"),
        used,
    ];
    for _ in 0..offers.len() {
        offers.rotate_left(1);
        assert_eq!(with_offers(json!(offers)), "|Hat|20|EUR|InStock");
    }
    assert_eq!(
        with_offers(json!([offer(9, "SoldOut"), offer(8, "OutOfStock")])),
        "|Hat|8|EUR|OutOfStock"
    );
    let in_dollars = json!({"price": 21, "priceCurrency": "USD"});
    assert_eq!(with_offers(json!([offer(20, "InStock"), in_dollars])), "|Hat|||InStock");
}

#[test]
fn an_aggregate_offer_and_a_price_specification_give_the_active_price() {
    let range =
        json!({"@type": "AggregateOffer", "lowPrice": 10, "highPrice": 30, "priceCurrency": "eur"});
    assert_eq!(with_offers(range.clone()), "|Hat|10|EUR|");
    let mut with_inner = range;
    with_inner["offers"] = json!([offer(10, "OutOfStock"), offer(30, "InStock")]);
    assert_eq!(with_offers(with_inner), "|Hat|30|EUR|InStock");
    let specifications = json!([
        {"price": 15, "priceCurrency": "EUR", "priceType": "https://schema.org/StrikethroughPrice"},
        {"price": 8, "priceCurrency": "EUR", "validForMemberTier": {"@id": "#gold"}},
        {"price": 3, "@type": "DeliveryChargeSpecification"},
        {"price": 10, "priceCurrency": "EUR"},
    ]);
    assert_eq!(with_offers(json!({"priceSpecification": specifications})), "|Hat|10|EUR|");
}

#[test]
fn references_are_followed_from_either_end() {
    let graph = json!({"@graph": [
        {"@id": "#offer", "@type": "Offer", "price": 7, "availability": {"@id": "schema:InStock"}},
        {"@id": "#hat", "@type": "Product", "name": "Hat &amp; band", "offers": {"@id": "#offer"}},
    ]});
    let more = json!({"@id": "#hat", "@type": "Product", "sku": 12});
    assert_eq!(row(&(script(graph) + &script(more))), "12|Hat & band|7||InStock");
    let offered =
        json!({"@type": "Offer", "price": 7, "itemOffered": {"@type": "Product", "name": "Hat"}});
    assert_eq!(row(&script(offered)), "|Hat|7||");
}

#[test]
fn a_group_gives_the_variant_that_the_url_names_or_else_the_cheapest() {
    let variant = |size: &str, price: u32| {
        let mut offer = offer(price, "InStock");
        offer["url"] = json!(format!("/hat?size={size}"));
        json!({"@type": "Product", "sku": size, "name": format!("Hat {size}"), "offers": offer})
    };
    let (small, large) = (variant("S", 10), variant("L", 12));
    let nested =
        json!({"@type": "ProductGroup", "name": "Hat", "sku": "H", "hasVariant": [large, small]});
    let mut apart =
        json!([{"@type": "ProductGroup", "@id": "#g", "name": "Hat", "sku": "H"}, small, large]);
    (apart[1]["isVariantOf"], apart[2]["isVariantOf"]) =
        (json!({"@id": "#g"}), json!({"@id": "#g"}));
    for html in [script(nested), script(apart)] {
        assert_eq!(row(&html), "H|Hat|10|EUR|InStock");
        assert_eq!(row_at("https://shop.test/hat?size=L", &html), "L|Hat|12|EUR|InStock");
    }
}

#[test]
fn a_related_product_is_not_the_pages() {
    let (hat, scarf) =
        (product("Red hat", offer(20, "InStock")), product("Scarf", offer(5, "InStock")));
    let both = script(json!([scarf, hat]));
    assert_eq!(row(&format!("<title>Red Hat | Shop</title>{both}")), "|Red hat|20|EUR|InStock");
    assert_eq!(row(&both), "||||");
    let list = json!({"@type": "ItemList", "itemListElement": [{"item": scarf}]});
    assert_eq!(row(&format!("<h1>Scarf</h1>{}", script(list))), "||||");
    let sold_out = json!({"@type": "Product", "name": "Red hat", "isRelatedTo": scarf});
    let advert = "<p itemscope itemtype=//schema.org/Product><b itemprop=name>Cap</b><b itemprop=price>3</b>";
    assert_eq!(row(&(script(sold_out) + advert)), "|Red hat|||");
}

#[test]
fn sloppy_json_is_mended() {
    let sloppy =
        "/*<![CDATA[*/ {\"@type\": \"product\", // the product\n \"name\": \"A 7\" hat\n\\'s\",
        \"offers\": [{\"price\": \"5\",},],}; /*]]>*/";
    assert_eq!(row(&script(sloppy)), "|A 7\" hat 's|5||");
    let holed = r#"{"@type": "Product", "name": "\u00e9\ud83d\ude00 C:\users\ud83d", "sku": ,
        "offers": [, {"price": 5,, "priceCurrency": }]}"#;
    assert_eq!(row(&script(holed)), "|é😀 C:users|5||");
    assert_eq!(row(&(script("{\"a\": ") + &script(product("Hat", offer(5, ""))))), "|Hat|5|EUR|");
}

#[test]
fn microdata_and_rdfa_are_read_as_their_standards_say() {
    let microdata = r#"<div itemscope itemtype="https://schema.org/Product" itemref="offer">
        <p itemprop=brand itemscope><b itemprop=name>Acme</b></p><h2 itemprop="name headline">Red <i>hat</i></h2>
        <meta itemprop=sku content=007></div>
        <p id=offer itemprop=offers itemscope itemtype="https://schema.org/Offer"><b itemprop=price content=19.90>€20</b>
        <data itemprop=priceCurrency value=EUR>€</data><link itemprop=availability href="https://schema.org/BackOrder">"#;
    assert_eq!(row(microdata), "007|Red hat|19.9|EUR|BackOrder");
    let rdfa = r#"<div vocab="https://schema.org/" typeof="Product"><b property="schema:name">Hat</b>
        <p rel=offers typeof=Offer><b property=price>5</b><link property=availability href="schema:InStock">"#;
    assert_eq!(row(rdfa), "|Hat|5||InStock");
}

#[test]
fn each_syntax_fills_what_those_before_it_lack() {
    let tags = r#"<meta property=og:title content="Hat | Shop"><meta property=product:price:amount content=30>
        <meta property=product:sale_price:amount content=25,00><meta property=product:price:currency content=GBP>
        <meta property=product:availability content="out of stock">"#;
    assert_eq!(row(tags), "|Hat | Shop|25|GBP|OutOfStock");
    let sku = "<p itemscope itemtype=http://schema.org/Product><b itemprop=sku>H1</b>";
    let json_ld = script(product("Hat", json!({"price": 20})));
    assert_eq!(row(&format!("{tags}{sku}{json_ld}")), "H1|Hat|20||OutOfStock");
    assert_eq!(row("<meta property=og:title content=News><h1>Hat</h1><p class=price>$5"), "||||");
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn no_markup_panics_or_gives_a_price_that_is_not_a_plain_decimal(
        price in "[-0-9.,' €é]{0,9}",
        junk in r#"(<|>|/|"|'|\\|\{|\}|\[|\]|,|:|é| |<!--|<h1|<title|<meta |</|<script type=ld\+json>|</script>){0,30}"#,
    ) {
        let row = row(&(script(product("Hat", json!({"price": price}))) + &junk));
        let price = row.split('|').nth(2).unwrap();
        prop_assert!(price.is_empty() || price.parse::<f64>().unwrap().to_string() == price, "{row}");
    }
}

#[test]
fn the_offer_that_the_url_names_counts_whatever_else_the_url_has() {
    let variant = |number: u32, stock| {
        let mut offer = offer(10 * number, stock);
        offer["url"] = format!("/products/hat?variant={number}").into();
        offer["sku"] = format!("V{number}").into();
        offer
    };
    let mut hat = product("Hat", json!([variant(1, "InStock"), variant(2, "OutOfStock")]));
    hat["sku"] = "V1".into();
    for path in ["products/hat?variant=2", "sale/products/hat?utm_source=x&variant=2"] {
        let row = row_at(&format!("https://shop.test/{path}"), &script(&hat));
        assert_eq!(row, "V2|Hat|20|EUR|OutOfStock");
    }
    assert_eq!(row_at("https://shop.test/products/hat", &script(&hat)), "V1|Hat|10|EUR|InStock");
}

#[test]
fn a_price_by_the_unit_in_bulk_or_before_tax_is_a_last_resort() {
    for (mark, value) in [
        ("referenceQuantity", json!({"value": 100, "unitCode": "GRM"})),
        ("eligibleQuantity", json!({"minValue": 50})),
        ("valueAddedTaxIncluded", json!(false)),
    ] {
        let (other, plain) = (json!({"price": 2, mark: value}), json!({"price": 9}));
        assert_eq!(with_offers(json!([other, plain])), "|Hat|9||");
        assert_eq!(with_offers(json!({"priceSpecification": [other, plain]})), "|Hat|9||");
        assert_eq!(with_offers(json!({"priceSpecification": other})), "|Hat|2||");
    }
}

#[test]
fn cents_in_an_element_of_their_own_are_not_taken_for_more_digits() {
    let page = |price| format!("<p itemscope itemtype=Product><b itemprop=price>{price}</b>");
    assert_eq!(row(&page("19<sup>99</sup> €")), "||||");
    assert_eq!(row(&page("19,<sup>99</sup> €")), "||19.99||");
}

#[test]
fn a_lone_product_that_has_another_page_is_not_this_ones() {
    let mut cushion = product("Cushion", offer(9, "InStock"));
    cushion["url"] = "/cushion".into();
    assert_eq!(row(&format!("<h1>Hat</h1>{}", script(cushion))), "||||");
}
