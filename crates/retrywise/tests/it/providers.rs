//! The other APIs, each against a stand-in on loopback.

use retrywise::{Client, Provider, Reason};
use retrywise_testkit::{Reply, Server};

use crate::support::*;

/// Each with its free failure, its cost header, and the name under which it takes `Referer`.
const APIS: [(Provider, u16, &str, &str); 3] = [
    (Provider::SCRAPERAPI, 500, "sa-credit-cost", "referer"),
    (Provider::SCRAPINGBEE, 500, "Spb-cost", "spb-referer"),
    (Provider::SCRAPEDO, 502, "Scrape.do-Request-Cost", "referer"),
];

fn client(provider: Provider, api: &Server) -> Client {
    pointed_at(Client::builder(provider), api.base_url()).build().unwrap()
}

#[tokio::test]
async fn a_free_failure_is_retried_whole_and_the_page_is_billed_as_reported() {
    for (provider, failure, cost, referer) in APIS {
        let api = Server::script([Reply::status(failure), Reply::ok("page").header(cost, 7)]);
        let post = client(provider, &api).get(PAGE).method("POST").body("a=1");
        let page = post.header("Referer", "mine").send().await.unwrap();
        assert_eq!((&*page.text(), page.cost().credits, api.seen().len()), ("page", 7, 2));
        for seen in api.seen() {
            assert_eq!((seen.param("url"), seen.header(referer)), (Some(PAGE), Some("mine")));
            assert_eq!(seen.body, "a=1");
        }
    }
}

#[tokio::test]
async fn a_page_that_was_cut_off_is_not_bought_again() {
    for (provider, ..) in APIS {
        let api = failing_once(Reply::ok("page").cut_body());
        let result = client(provider, &api).get(PAGE).send().await;
        assert_eq!((ending(&result), api.seen().len()), ((Reason::MaybeCharged, 1), 1));
    }
}

#[tokio::test]
async fn a_refused_key_is_not_shown_even_if_the_api_repeats_it() {
    for (provider, ..) in APIS {
        let api = Server::script([Reply::status(401).body(format!("Invalid key: {KEY}"))]);
        let error = client(provider, &api).get(PAGE).send().await.unwrap_err();
        assert_eq!(error.reason(), Some(Reason::Account));
        let shown = format!("{error} {error:?} {} {}", error.answer().unwrap().text(), log());
        assert!(!shown.contains(KEY), "{provider}");
    }
}
