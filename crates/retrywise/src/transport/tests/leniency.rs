//! Answers as servers really write them, beside what curl makes of the same bytes.

use std::process::Command;

use retrywise_core::Failure;
use retrywise_testkit::{Reply, Server, program};

use super::*;

const PAGE: &str = "<p>page</p>";
const SIZED: &str = "Content-Length: 11\r\n\r\n<p>page</p>";
const CHUNKED: &str = "Transfer-Encoding: chunked\r\n\r\n";

/// One byte for each character.
fn latin1(text: &str) -> Vec<u8> {
    text.chars().map(|char| u8::try_from(char).unwrap()).collect()
}

fn ok(rest: impl AsRef<str>) -> Vec<u8> {
    latin1(&format!("HTTP/1.1 200 OK\r\n{}", rest.as_ref()))
}

fn with_line(line: &str) -> Vec<u8> {
    ok(format!("{line}\r\n{SIZED}"))
}

fn with_status(line: &str) -> Vec<u8> {
    latin1(&format!("{line}\r\n{SIZED}"))
}

fn chunked(chunks: &str) -> Vec<u8> {
    ok(format!("{CHUNKED}{chunks}"))
}

fn shown(answer: &[u8]) -> String {
    answer[..answer.len().min(120)].escape_ascii().to_string()
}

/// Answers that curl reads as the page.
fn sloppy() -> Vec<Vec<u8>> {
    let gzipped = gzip(PAGE.as_bytes());
    vec![
        with_status("HTTP/1.1 200"),
        with_status("HTTP/1.1 200 "),
        with_status("HTTP/1.1 200  OK"),
        with_status("HTTP/1.1 200 Tr\u{e8}s bien"),
        with_status("HTTP/1.1 200 O\u{1}K"),
        with_status("HTTP/1.0 200 OK"),
        with_status("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK"),
        with_status(
            "HTTP/1.1 102 Processing\r\n\r\nHTTP/1.1 103 Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK",
        ),
        latin1("HTTP/1.1 200 OK\nContent-Length: 11\n\n<p>page</p>"),
        with_line("X Frame Options: deny"),
        with_line("Server : old"),
        with_line("X-Long: one\r\n two\r\n\tthree"),
        with_line(": no name"),
        with_line("X-Caf\u{e9}: cr\u{e8}me"),
        with_line("X-Note: a\u{1}b\u{7f}"),
        with_line("X-Empty:"),
        with_line("Content-Length: 11"),
        with_line(&format!("X-Large: {}", "x".repeat(90_000))),
        with_line(&["Set-Cookie: a=b"; 2000].join("\r\n")),
        ok("\r\n<p>page</p>"),
        ok("Transfer-Encoding: identity\r\n\r\n<p>page</p>"),
        ok(format!("{SIZED}\r\nand more")),
        chunked("3;a=b\r\n<p>\r\n008 \r\npage</p>\r\n0\r\n\r\n"),
        chunked("B\r\n<p>page</p>\r\n0\r\nX-Trailer: 1\r\n\r\n"),
        ok(format!("Content-Length: 3\r\n{CHUNKED}b\r\n<p>page</p>\r\n0\r\n\r\n")),
        ok(format!("Transfer-Encoding: chunked\r\n{CHUNKED}b\r\n<p>page</p>\r\n0\r\n\r\n")),
        latin1(&format!("HTTP/1.0 200 OK\r\n{CHUNKED}b\r\n<p>page</p>\r\n0\r\n\r\n")),
        [ok("Content-Encoding: gzip\r\n\r\n"), gzipped].concat(),
        with_line("Content-Encoding: none"),
    ]
}

/// Answers that browsers, or some versions of curl, read as the page.
fn sloppier() -> Vec<Vec<u8>> {
    let gzipped = gzip(PAGE.as_bytes());
    vec![
        with_status("HTTP/1.1  200 OK"),
        with_status("HTTP/1.1\t200\tOK"),
        with_status("HTTP/1.1 200OK"),
        with_status("http/1.1 200 ok"),
        with_status("\r\n HTTP/1.1 200 OK"),
        with_status("HTTP/2 200"),
        with_status("HTTP/1.2 200 OK"),
        with_line("no colon"),
        with_line(" X-Indented: first"),
        with_line("Content-Encoding: utf-8"),
        ok("Content-Length : 11\r\n\r\n<p>page</p>and more"),
        ok("Content-Length: 11, 11\r\n\r\n<p>page</p>"),
        [ok("Transfer-Encoding: gzip\r\n\r\n"), gzipped].concat(),
    ]
}

fn cut_short() -> Vec<Vec<u8>> {
    vec![
        ok("Content-Length: 12\r\n\r\n<p>page</p>"),
        chunked("c\r\n<p>page</p>"),
        chunked("b\r\n<p>page</p>\r\n"),
        latin1(&format!("HTTP/1.0  200 OK\r\n{CHUNKED}b\r\n<p>page</p>\r\n")),
    ]
}

#[test]
fn curl_reads_the_sloppy_answers_and_refuses_the_cut_ones() {
    let Some(curl) = program("curl") else { return };
    let gets_the_page = |answer: &Vec<u8>| {
        let server = Server::script([Reply::raw(answer).then_close()]);
        let flags = ["--disable", "--silent", "--compressed", "--noproxy", "*"];
        let output = Command::new(&curl).args(flags).arg(server.url()).output().unwrap();
        output.status.success() && output.stdout == PAGE.as_bytes()
    };
    let lost: Vec<_> =
        sloppy().iter().filter(|it| !gets_the_page(it)).map(|it| shown(it)).collect();
    assert!(lost.is_empty(), "{lost:#?}");
    assert!(!cut_short().iter().any(gets_the_page));
}

#[tokio::test]
async fn a_sloppy_answer_is_the_page_however_it_arrives_and_however_tls_ends() {
    let identity = Identity::generate();
    let transport = transport(trusting(&identity));
    for answer in [sloppy(), sloppier()].concat() {
        let piece = 1 + answer.len() / 100;
        for server in [
            Server::script([Reply::raw_in_pieces(&answer, piece).then_close()]),
            Server::builder().tls(&identity).script([Reply::raw(&answer).then_hang_up()]),
        ] {
            let result =
                transport.send(Outgoing { new_connection: true, ..get(server.url()) }).await.result;
            let got = result.unwrap_or_else(|broken| panic!("{}: {broken:?}", shown(&answer)));
            assert_eq!((got.status.as_u16(), got.body), (200, PAGE.into()), "{}", shown(&answer));
        }
    }
}

#[tokio::test]
async fn only_the_first_line_of_each_answer_on_a_connection_is_mended() {
    let body = "http/1.0  404 in the body\r\n";
    let answer = format!("HTTP/1.1  200 OK\r\nContent-Length: {:04}\r\n\r\n{body}", body.len());
    let server = Server::script([Reply::raw_in_pieces(&answer, answer.len() - body.len())]);
    let transport = transport(settings());
    for nth in 0..3 {
        assert_eq!(transport.send(get(server.url())).await.result.unwrap().body, body);
        assert_eq!(server.seen()[nth].connection, 0);
    }
}

#[tokio::test]
async fn a_connection_to_an_http_1_0_server_is_not_used_again() {
    let redirect = "HTTP/1.0 302 Found\r\nLocation: /\r\nContent-Length: 0\r\n\r\n";
    let server = Server::script([Reply::raw(redirect), Reply::raw(with_status("HTTP/1.0 200 OK"))]);
    let transport = transport(following());
    for _ in 0..2 {
        transport.send(get(server.url())).await.result.unwrap();
    }
    assert_eq!(server.seen().iter().map(|seen| seen.connection).collect::<Vec<_>>(), [0, 1, 2]);
}

#[tokio::test]
async fn a_header_that_cannot_be_mended_is_left_out() {
    let server =
        Server::script([Reply::raw(with_line("A : 1\r\nB: 2\r\n 3\r\nC D: 4\r\nE: \u{1}"))]);
    let headers = answer(settings(), get(server.url())).await.headers;
    let kept: Vec<_> =
        headers.iter().map(|(name, it)| (name.as_str(), it.to_str().unwrap())).collect();
    assert_eq!(kept, [("a", "1"), ("b", "2 3"), ("content-length", "11")]);
}

#[tokio::test]
async fn a_body_that_is_cut_short_is_never_a_page_however_tls_ends() {
    let identity = Identity::generate();
    let unsized_gzip = [ok("Content-Encoding: gzip\r\n\r\n"), gzip(PAGE.as_bytes())[..15].into()];
    for answer in cut_short().into_iter().chain([unsized_gzip.concat()]) {
        for reply in [Reply::raw(&answer).then_close(), Reply::raw(&answer).then_hang_up()] {
            let server = Server::builder().tls(&identity).script([reply]);
            let broken = broken(trusting(&identity), get(server.url())).await;
            assert_eq!(broken.failure, Failure::CutBody, "{}", shown(&answer));
        }
    }
}

#[tokio::test]
async fn a_reset_does_not_end_a_body_that_has_no_length() {
    let server = Server::script([Reply::raw(ok("\r\n<p>pa")).then_reset()]);
    let broken = broken(settings(), get(server.url())).await;
    // The reset may overtake the head.
    assert!(matches!(broken.failure, Failure::CutBody | Failure::Reset), "{broken:?}");
}

#[tokio::test]
async fn a_malformed_answer_is_named_at_once_and_may_have_been_charged() {
    for answer in [
        latin1("SSH-2.0-OpenSSH"),
        latin1(PAGE),
        with_status("HTTP/1.1 OK"),
        with_status("HTTP/1.1 2000 OK"),
        with_status("HTTP/1.1 099 OK"),
        with_line("Content-Length: 12"),
        with_line("X-Note: a\0b"),
        ok("Content-Length: -1\r\n\r\n"),
        chunked("<p>page</p>"),
        chunked("3\r\n<p>page</p>\r\n0\r\n\r\n"),
    ] {
        let server = Server::script([Reply::raw(&answer)]);
        let broken = broken(settings(), get(secret(&server.url()))).await;
        assert_eq!(broken.failure, Failure::MalformedAnswer, "{}", shown(&answer));
        assert!(broken.failure.maybe_sent());
    }
}

#[tokio::test]
async fn headers_are_read_up_to_a_limit_that_is_named() {
    let lines = |count| with_line(&vec!["A: b"; count].join("\r\n"));
    let bytes = |count| with_line(&format!("A: {}", "b".repeat(count)));
    for within in [lines(3999), bytes(380 << 10)] {
        let server = Server::script([Reply::raw(within)]);
        assert_eq!(answer(settings(), get(server.url())).await.body, PAGE);
    }
    for over in [lines(4000), lines(50_000), bytes(385 << 10), bytes(4 << 20)] {
        let server = Server::script([Reply::raw(over)]);
        let broken = broken(settings(), get(server.url())).await;
        assert_eq!(broken.failure, Failure::MalformedAnswer);
        assert_eq!(broken.detail, "its headers are over the limit of 4000 lines or 384 KiB");
    }
}

#[tokio::test]
async fn a_proxys_sloppy_answer_to_connect_is_understood() {
    let proxy = Server::script([Reply::raw("HTTP/1.0  403 No\r\nProxy agent : x\r\n\r\n")]);
    let proxies = crate::transport::Proxies::only(&proxy.url()).unwrap();
    let broken = broken(Settings { proxies, ..settings() }, get("https://shop.test/")).await;
    assert_eq!(broken.failure, Failure::ProxyRefused(403));
}
