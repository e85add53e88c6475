//! Cookies within one try's redirects.

use retrywise_testkit::{Reply, Server};

use super::*;

/// The `Cookie` that arrives at `to`, when `from` sets these and redirects there.
async fn arriving(
    from: &str,
    set: &[&str],
    to: &str,
    given: &[(&'static str, &str)],
) -> Option<String> {
    let (set, to) = (set.iter().map(ToString::to_string).collect::<Vec<_>>(), to.to_owned());
    // As a proxy, one server is every host.
    let proxy = Server::start(move |seen| match seen.connection {
        0 => set.iter().fold(Reply::status(302).header("location", &to), |reply, cookie| {
            reply.header("set-cookie", cookie)
        }),
        _ => Reply::ok("page"),
    });
    let proxies = crate::transport::Proxies::only(&proxy.url()).unwrap();
    answer(Settings { proxies, ..following() }, with_headers(get(from), given)).await;
    let cookie = proxy.seen()[1].headers.get("cookie").cloned()?;
    Some(String::from_utf8(cookie.as_bytes().into()).unwrap())
}

#[tokio::test]
async fn a_cookie_goes_where_its_rules_allow_and_nowhere_else() {
    for (set, to, is_sent) in [
        ("ok=1", "/", true),
        ("ok=1", "http://www.shop.test:8080/", true),
        ("ok=1", "http://shop.test/", false),
        ("ok=1", "http://a.www.shop.test/", false),
        ("ok=1; Domain=.shop.test", "http://login.shop.test/", true),
        ("ok=1; Domain=shop.test", "http://myshop.test/", false),
        ("ok=1; Domain=other.test", "http://other.test/", false),
        ("ok=1; Domain=test", "http://other.test/", false),
        ("ok=1; Path=/in", "/in/side", true),
        ("ok=1; Path=/in", "/out", false),
        ("ok=1; HttpOnly; SameSite=Lax; Expires=nonsense", "/", true),
        ("ok=1; Secure", "/", false),
        ("ok=1; Max-Age=0", "/", false),
        ("ok=1; Expires=Thu, 01 Jan 1970 00:00:00 GMT", "/", false),
    ] {
        let cookie = arriving("http://www.shop.test/", &[set], to, &[]).await;
        assert_eq!(cookie.as_deref(), is_sent.then_some("ok=1"), "{set} to {to}");
    }
}

#[tokio::test]
async fn a_cookie_for_a_public_suffix_reaches_no_other_site() {
    for (from, domain, to, is_sent) in [
        ("shop.co.uk", "co.uk", "other.co.uk", false),
        ("shop.co.uk", ".CO.UK", "other.co.uk", false),
        ("shop.co.uk.", "co.uk.", "other.co.uk.", false),
        ("a.github.io", "github.io", "b.github.io", false),
        ("github.io", "github.io", "b.github.io", false),
        ("github.io", "github.io", "github.io", true),
        ("www.shop.co.uk", "shop.co.uk", "login.shop.co.uk", true),
    ] {
        let (from, to) = (format!("http://{from}/"), format!("http://{to}/next"));
        let cookie = arriving(&from, &[&format!("ok=1; Domain={domain}")], &to, &[]).await;
        assert_eq!(cookie.is_some(), is_sent, "{from} for {domain} to {to}");
    }
}

#[tokio::test]
async fn a_value_goes_back_as_it_came() {
    for pair in ["a=voilà", "a=%20b%3B", "a=\"b c\"", "a=b==", "a="] {
        assert_eq!(arriving("http://shop.test/", &[pair], "/", &[]).await.unwrap(), pair);
    }
}

#[tokio::test]
async fn the_sites_cookies_join_the_callers_and_replace_those_of_the_same_name() {
    let given = [("cookie", "mine=1; id=old")];
    let sent =
        async |to| arriving("http://shop.test/", &["id=new; Domain=shop.test"], to, &given).await;
    assert_eq!(sent("/").await.unwrap(), "mine=1; id=new");
    assert_eq!(sent("http://www.shop.test/").await.unwrap(), "id=new");
}

#[tokio::test]
async fn a_cookie_lasts_through_the_hops_of_its_try_and_no_longer() {
    let server = Server::start(|seen| match (seen.target(), seen.header("cookie")) {
        ("/", None) => Reply::status(302).header("location", "/check").header("set-cookie", "ok=1"),
        ("/check", _) => Reply::status(302).header("location", "/"),
        _ => Reply::ok("page"),
    });
    let transport = transport(following());
    for requests in [3, 6] {
        assert_eq!(transport.send(get(server.url())).await.result.unwrap().body, "page");
        assert_eq!(server.seen().len(), requests);
    }
}
