//! Fields in a page's report.

use retrywise::{Policy, json};
use retrywise_testkit::{Reply, Server};

use crate::support::direct_builder;

#[tokio::test]
async fn a_requests_fields_add_to_the_policys_and_a_bad_one_is_refused_unsent() {
    let site = Server::script([Reply::ok("<h1>Hat</h1><li>S<li>M")]);
    let client = direct_builder().policy(Policy::default().field("title", "h1")).build().unwrap();
    let page = client.get(site.url()).field("sizes", "all:li").await.unwrap();
    assert_eq!(json!(page.report().fields()), json!({"title": "Hat", "sizes": ["S", "M"]}));
    let refusal = client.get(site.url()).field("sizes", "//li").await.unwrap_err().to_string();
    assert!(refusal.contains("\"sizes\"") && refusal.contains("XPath"), "{refusal}");
    assert_eq!(site.seen().len(), 1);
}
