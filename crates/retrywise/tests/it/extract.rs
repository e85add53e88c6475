//! Extract, and its fallback to Autoparse.

use retrywise::Reason;
use retrywise::zenrows::ExtractMode;
use retrywise_testkit::{Reply, Server};

use crate::support::*;

#[tokio::test]
async fn a_refusal_falls_back_once_to_autoparse() {
    for (status, code) in [(403, "REQS007"), (402, "AUTH010")] {
        let api = failing_once(Reply::problem(status, code));
        let data = zenrows(&api, quick()).extract(PAGE).extract_fields(["price"]).await.unwrap();
        assert!(data.report().fell_back());
        assert_eq!((&*data.text(), data.tries().len()), ("page", 2));
        let sent = |name| api.seen().iter().map(|it| it.param(name).is_some()).collect::<Vec<_>>();
        assert_eq!(
            (sent("extract"), sent("extract_fields")),
            (vec![true, false], vec![true, false])
        );
        assert_eq!((sent("autoparse"), sent("mode")), (vec![false, true], vec![true, true]));
    }
}

#[tokio::test]
async fn a_503_is_retried_first_and_the_fallback_has_retries_of_its_own() {
    let (busy, refusal) = (|| Reply::status(503), Reply::problem(403, "REQS007"));
    let api = Server::script([busy(), busy(), refusal, busy(), busy(), Reply::ok("{}")]);
    let result = zenrows(&api, quick()).extract(PAGE).await;
    assert_eq!(ending(&result), (Reason::Success, 6));
    assert_eq!(api.seen().iter().position(|seen| seen.param("autoparse").is_some()), Some(3));
}

#[tokio::test]
async fn a_fallback_that_fails_reports_both_calls() {
    let api = Server::script([Reply::problem(403, "REQS007")]);
    let result = zenrows(&api, quick()).extract(PAGE).await;
    assert_eq!((ending(&result), api.seen().len()), ((Reason::Permanent, 2), 2));
    assert!(result.unwrap_err().report().unwrap().fell_back());
}

#[tokio::test]
async fn nothing_else_falls_back() {
    let refusing = Server::script([Reply::problem(403, "REQS007")]);
    let empty = Server::script([Reply::problem(422, "no_data_extracted")]);
    let client = zenrows(&refusing, quick());
    let requests = [
        client.extract(PAGE).fallback(false),
        client.extract(PAGE).extract_mode(ExtractMode::Native),
        client.fetch(PAGE),
        zenrows(&empty, quick()).extract(PAGE),
    ];
    for request in requests {
        assert_eq!(ending(&request.await), (Reason::Permanent, 1));
    }
    assert_eq!((refusing.seen().len(), empty.seen().len()), (3, 1));
}

#[tokio::test]
async fn a_chosen_tier_replaces_mode_auto() {
    let api = Server::script([Reply::ok("{}")]);
    let data = zenrows(&api, quick()).extract(PAGE).js_render(true).await.unwrap();
    let seen = &api.seen()[0];
    assert_eq!((seen.param("extract"), seen.param("mode")), (Some("auto"), None));
    assert_eq!((data.cost().credits, data.report().fell_back()), (5, false));
}

#[tokio::test]
async fn the_users_own_parameters_win_over_those_that_extract_implies() {
    let api = Server::script([Reply::ok("{}")]);
    let request = zenrows(&api, quick()).extract(PAGE).mode_auto(false).param("extract", "new");
    assert_eq!(request.await.unwrap().cost().credits_at_most(), 1);
    let seen = &api.seen()[0];
    assert_eq!((seen.param("extract"), seen.param("mode")), (Some("new"), None));
}
