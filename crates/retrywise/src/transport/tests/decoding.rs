use std::io::Read;

use flate2::Compression;
use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};
use retrywise_core::Failure;
use retrywise_testkit::{Reply, Server};

use super::*;

const PAGE: &[u8] = b"<html><p>a page</p><p>a page</p><p>a page</p><p>and its end</p></html>";

fn drain(mut encoder: impl Read) -> Vec<u8> {
    let mut encoded = Vec::new();
    encoder.read_to_end(&mut encoded).unwrap();
    encoded
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    drain(GzEncoder::new(plain, Compression::fast()))
}

/// One stored block of at most 64 KiB, then the empty last one (RFC 7932, section 9.2).
fn brotli(plain: &[u8]) -> Vec<u8> {
    let header = ((plain.len() as u32 - 1) << 4 | 1 << 20).to_le_bytes();
    [&header[..3], plain, &[3]].concat()
}

fn encodings() -> [(&'static str, Vec<u8>); 5] {
    [
        ("gzip", gzip(PAGE)),
        ("deflate", drain(ZlibEncoder::new(PAGE, Compression::fast()))),
        ("Deflate", drain(DeflateEncoder::new(PAGE, Compression::fast()))),
        ("br", brotli(PAGE)),
        ("gzip, br", brotli(&gzip(PAGE))),
    ]
}

fn serving(encoding: &str, body: &[u8]) -> Server {
    Server::script([Reply::ok(body).header("content-encoding", encoding)])
}

fn limited(max_answer_bytes: usize) -> Settings {
    Settings { max_answer_bytes, ..settings() }
}

#[tokio::test]
async fn each_encoding_is_undone_and_the_headers_follow() {
    let members = [gzip(&PAGE[..9]), gzip(&PAGE[9..]), b"\r\n".to_vec()].concat();
    for (encoding, body) in encodings().into_iter().chain([("x-gzip", members)]) {
        let server = serving(encoding, &body);
        let answer = answer(settings(), get(server.url())).await;
        assert_eq!(answer.body, PAGE, "{encoding}");
        assert!(!answer.headers.contains_key("content-encoding"));
        assert_eq!(answer.headers["content-length"], PAGE.len().to_string());
    }
}

#[tokio::test]
async fn brotli_that_yields_far_more_than_its_input_is_read_to_the_end_or_the_limit() {
    let dense = b"\x9b\x7f\x84\x1e\xf8\x8d\x94\x6e\xde\xb4\x0c\x2b\
                  \x83\x2b\x90\xb3\x78\x2d\x0a\xa8\xe1\xf3\xd8\x00";
    let server = serving("br", dense);
    assert!(answer(settings(), get(server.url())).await.body == "page ".repeat(400_000));
    assert_eq!(broken(limited(100_000), get(server.url())).await.failure, Failure::TooLarge);
}

#[tokio::test]
async fn a_stream_truncated_anywhere_is_a_cut_body() {
    for (encoding, body) in encodings() {
        let length = body.len();
        let server = Server::start(move |seen| {
            Reply::ok(&body[..=seen.nth]).header("content-encoding", encoding)
        });
        for kept in 1..length {
            let broken = broken(settings(), get(server.url())).await;
            assert_eq!(broken.failure, Failure::CutBody, "{encoding}, {kept} of {length} bytes");
            assert!(broken.head.is_some());
        }
    }
}

#[tokio::test]
async fn a_damaged_stream_is_undecodable() {
    let mut bad_checksum = gzip(PAGE);
    *bad_checksum.iter_mut().nth_back(5).unwrap() ^= 1;
    let five_deep = (0..5).fold(PAGE.to_vec(), |body, _| gzip(&body));
    for (encoding, body) in [
        ("gzip", &bad_checksum[..]),
        ("gzip", PAGE),
        ("deflate", &[0xff; 20]),
        ("br", &[0xff; 20]),
        ("gzip,gzip,gzip,gzip,gzip", &five_deep),
    ] {
        let server = serving(encoding, body);
        let broken = broken(settings(), get(server.url())).await;
        assert_eq!(broken.failure, Failure::Undecodable, "{encoding}");
    }
}

#[tokio::test]
async fn the_limit_applies_to_the_decoded_size_exactly() {
    for size in [100_000, 3 << 20] {
        let server = serving("gzip", &gzip(&vec![0; size]));
        assert_eq!(answer(limited(size), get(server.url())).await.body.len(), size);
        assert_eq!(broken(limited(size - 1), get(server.url())).await.failure, Failure::TooLarge);
    }
}

#[tokio::test]
async fn a_bomb_is_refused_before_its_end_is_reached() {
    let bomb = gzip(&vec![0; 4 << 20]);
    let server = serving("gzip", &bomb[..bomb.len() - 20]);
    assert_eq!(broken(limited(100_000), get(server.url())).await.failure, Failure::TooLarge);
}

#[tokio::test]
async fn a_plain_body_over_the_limit_is_refused_without_waiting_for_it() {
    let chunks = "6\r\nabcdef\r\n".repeat(10);
    let endless = Reply::ok(chunks).header("transfer-encoding", "chunked").stall_body();
    for reply in [Reply::ok([0; 11]).stall_body(), endless] {
        let server = Server::script([reply]);
        assert_eq!(broken(limited(10), get(server.url())).await.failure, Failure::TooLarge);
    }
}

#[tokio::test]
async fn an_answer_with_no_body_is_not_decoded() {
    for (method, status) in [(Method::HEAD, 200), (Method::GET, 204), (Method::GET, 304)] {
        let reply = Reply::status(status).header("content-encoding", "gzip");
        let server = Server::script([reply.header("content-length", 5000)]);
        let answer = answer(limited(10), Outgoing { method, ..get(server.url()) }).await;
        assert!(answer.body.is_empty());
        assert_eq!(answer.headers["content-length"], "5000");
    }
}

#[tokio::test]
async fn a_body_is_untouched_when_the_encoding_is_unknown() {
    let server = serving("zstd", &gzip(PAGE));
    let answer = answer(settings(), get(server.url())).await;
    assert_eq!(answer.body, gzip(PAGE));
    assert_eq!(answer.headers["content-encoding"], "zstd");
}
