use retrywise_core::Failure;
use retrywise_testkit::{DeadPort, Reply, Server};

use super::*;

fn redirect(status: u16, location: impl ToString) -> Reply {
    Reply::status(status).header("location", location)
}

#[tokio::test]
async fn an_api_redirect_is_the_answer() {
    let server = Server::script([redirect(307, "/again")]);
    assert_eq!(answer(settings(), post(server.url())).await.status, 307);
    assert_eq!(server.seen().len(), 1);
}

#[tokio::test]
async fn a_redirect_with_no_location_is_the_answer() {
    for reply in [Reply::status(302), redirect(302, "")] {
        let server = Server::script([reply]);
        assert_eq!(answer(following(), get(server.url())).await.status, 302);
    }
}

#[tokio::test]
async fn the_status_decides_the_next_method_and_body() {
    for (status, first, next) in [
        (301, "POST", "GET"),
        (302, "POST", "GET"),
        (302, "PUT", "PUT"),
        (303, "PUT", "GET"),
        (303, "HEAD", "HEAD"),
        (307, "POST", "POST"),
        (308, "POST", "POST"),
    ] {
        let server = Server::start(move |seen| match seen.target() {
            "/" => redirect(status, "café"),
            _ => Reply::ok(""),
        });
        let outgoing = Outgoing { method: first.parse().unwrap(), ..post(server.url()) };
        let answer = answer(following(), with_headers(outgoing, &[("content-type", "a/b")])).await;
        assert_eq!(answer.final_url, Some(server.url() + "/caf%C3%A9"));
        let second = &server.seen()[1];
        assert_eq!(second.method, next);
        assert_eq!(second.body.is_empty(), next == "GET");
        assert_eq!(second.header("content-type").is_none(), next == "GET");
    }
}

#[tokio::test]
async fn credentials_stay_with_their_origin_and_no_referer_is_sent() {
    let other = Server::script([Reply::ok("")]);
    let away = other.url();
    let home = Server::start(move |seen| match seen.target() {
        "/near" => redirect(302, &away),
        _ => redirect(302, "/near"),
    });
    let headers = [("cookie", "CANARY"), ("x-api-key", "CANARY"), ("accept-language", "fr")];
    answer(following(), with_headers(get(secret(&home.url())), &headers)).await;

    let (near, far) = (&home.seen()[1], &other.seen()[0]);
    for name in ["authorization", "cookie", "x-api-key"] {
        assert!(near.header(name).is_some() && far.header(name).is_none(), "{name}");
    }
    assert_eq!(far.header("accept-language"), Some("fr"));
    assert_eq!((near.header("referer"), far.header("referer")), (None, None));
}

#[tokio::test]
async fn twenty_redirects_are_followed_and_no_more() {
    let chain =
        |hops| Server::script(vec![redirect(302, "/"); hops].into_iter().chain([Reply::ok("")]));
    let (twenty, more) = (chain(20), chain(21));
    assert_eq!(answer(following(), get(twenty.url())).await.status, 200);
    assert_eq!(broken(following(), get(more.url())).await.failure, Failure::Redirects);
    assert_eq!(more.seen().len(), 21);
}

#[tokio::test]
async fn a_location_that_is_not_http_ends_the_try() {
    for location in ["ftp://localhost/CANARY", "http://[CANARY", "http://{CANARY}/"] {
        let server = Server::script([redirect(302, location)]);
        assert_eq!(broken(following(), get(server.url())).await.failure, Failure::Redirects);
    }
}

#[tokio::test]
async fn all_hops_share_one_deadline() {
    let server = Server::script([redirect(302, "/").delay(BRIEF / 2)]);
    let broken = broken(following(), Outgoing { timeout: BRIEF, ..get(server.url()) }).await;
    assert_eq!(broken.failure, Failure::ReadTimeout);
    assert!(server.seen().len() <= 3);
}

#[tokio::test]
async fn a_delivered_post_is_not_called_unsent_when_a_later_hop_is_refused() {
    let closed = DeadPort::refusing();
    let server = Server::script([redirect(303, closed.url())]);
    assert!(broken(following(), post(server.url())).await.failure.maybe_sent());
    assert_eq!(broken(following(), get(server.url())).await.failure, Failure::Refused);
}

#[tokio::test]
async fn a_redirect_is_followed_whatever_becomes_of_its_body() {
    let moved = || redirect(302, "/").body("moved");
    let endless = Reply::raw("HTTP/1.1 302 Found\r\nLocation: /\r\n\r\n");
    let mislabelled = moved().header("content-encoding", "compress");
    for reply in [moved().cut_body(), moved().stall_body(), endless, mislabelled] {
        let server = Server::script([reply, Reply::ok("page")]);
        assert_eq!(answer(following(), get(server.url())).await.body, "page");
        assert_eq!(server.seen().len(), 2);
    }
}
