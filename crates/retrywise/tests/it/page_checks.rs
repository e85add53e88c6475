//! The caller's own page checks.

use retrywise::{Answer, Reason};
use retrywise_testkit::{Reply, Server};

use crate::support::direct_builder;

fn is_sold_out(page: &Answer) -> bool {
    page.text().contains("sold out")
}

#[tokio::test]
async fn a_callback_rejects_a_page_and_the_error_holds_it() {
    let site = Server::script([
        Reply::ok("sold out"),
        Reply::status(404).body("sold out"),
        Reply::ok("12"),
    ]);
    let client = direct_builder().reject_if("sold_out", is_sold_out).build().unwrap();
    let error = client.get(site.url()).await.unwrap_err();
    let code = error.report().unwrap().verdict().unwrap().code.as_deref();
    assert_eq!((error.reason(), code), (Some(Reason::BadPage), Some("sold_out")));
    assert_eq!(error.answer().unwrap().text(), "sold out");
    assert_eq!(client.get(site.url()).await.unwrap_err().reason(), Some(Reason::Permanent));
    assert_eq!(client.get(site.url()).await.unwrap().text(), "12");
}
