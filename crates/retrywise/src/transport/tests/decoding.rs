use std::io::Read;

use flate2::Compression;
use flate2::read::{DeflateEncoder, ZlibEncoder};
use retrywise_core::Failure;
use retrywise_testkit::{Reply, Server};

use super::*;

const PAGE: &[u8] = b"<html><p>a page</p><p>a page</p><p>a page</p><p>and its end</p></html>";

const GZIP_TRAILER: usize = 8;
const ZLIB_TRAILER: usize = 4;

fn drain(mut encoder: impl Read) -> Vec<u8> {
    let mut encoded = Vec::new();
    encoder.read_to_end(&mut encoded).unwrap();
    encoded
}

fn zstd(plain: &[u8]) -> Vec<u8> {
    let mut encoder = zstd::bulk::Compressor::new(1).unwrap();
    encoder.include_checksum(true).unwrap();
    encoder.compress(plain).unwrap()
}

/// One stored block of at most 64 KiB, then the empty last one (RFC 7932, section 9.2).
fn brotli(plain: &[u8]) -> Vec<u8> {
    let header = ((plain.len() as u32 - 1) << 4 | 1 << 20).to_le_bytes();
    [&header[..3], plain, &[3]].concat()
}

fn encodings() -> [(&'static str, Vec<u8>); 7] {
    [
        ("gzip", gzip(PAGE)),
        ("deflate", drain(ZlibEncoder::new(PAGE, Compression::fast()))),
        ("Deflate", drain(DeflateEncoder::new(PAGE, Compression::fast()))),
        ("br", brotli(PAGE)),
        ("zstd", zstd(PAGE)),
        ("br,identity, ZSTD", zstd(&brotli(PAGE))),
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
    let members = [gzip(&PAGE[..9]), gzip(&PAGE[9..])].concat();
    let skippable = b"\x50\x2a\x4d\x18\x02\0\0\0hi".to_vec();
    let frames = [skippable.clone(), zstd(&PAGE[..9]), skippable, zstd(&PAGE[9..])].concat();
    let clean: Vec<_> =
        encodings().into_iter().chain([("x-gzip", members), ("zstd", frames)]).collect();
    let trailed = clean
        .iter()
        .map(|(encoding, body)| (*encoding, [body, &b"\r\n<!-- 3 ms -->"[..]].concat()));
    for (encoding, body) in clean.iter().cloned().chain(trailed) {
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
        let length = match encoding {
            "gzip" => body.len() - GZIP_TRAILER,
            "deflate" => body.len() - ZLIB_TRAILER,
            _ => body.len(),
        };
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
async fn a_damaged_or_unknown_coding_is_undecodable_and_its_bytes_are_kept() {
    let mut bad_checksum = gzip(PAGE);
    *bad_checksum.iter_mut().nth_back(5).unwrap() ^= 1;
    let mut bad_zstd = zstd(PAGE);
    *bad_zstd.last_mut().unwrap() ^= 1;
    let five_deep = (0..5).fold(PAGE.to_vec(), |body, _| gzip(&body));
    for (encoding, body) in [
        ("gzip", &bad_checksum[..]),
        ("gzip", &brotli(PAGE)),
        ("zstd", &bad_zstd),
        ("zstd", &[0xff; 20]),
        ("compress", b"\x1f\x9d\x90<\xd0\xd1"),
        ("base64", b"PGh0bWw+PC9odG1sPg=="),
        ("dcb, gzip", &gzip(b"\xffDCB\0\x01")),
        ("deflate", &[0xff; 20]),
        ("br", &[0xff; 20]),
        ("gzip,gzip,gzip,gzip,gzip", &five_deep),
    ] {
        let server = serving(encoding, body);
        let broken = broken(settings(), get(server.url())).await;
        assert_eq!(broken.failure, Failure::Undecodable, "{encoding}");
        let kept = broken.undecoded.unwrap();
        assert_eq!(kept.body, body);
        assert_eq!(kept.headers["content-encoding"], encoding);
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
async fn a_wrong_label_does_not_lose_the_page() {
    let zlib = drain(ZlibEncoder::new(PAGE, Compression::fast()));
    let plain = ["gzip", "deflate", "br", "zstd", "gzip, br", "UTF-8", "none", "text/html"];
    let others = [
        ("gzip, gzip", gzip(PAGE)),
        ("deflate", gzip(PAGE)),
        ("zstd", gzip(PAGE)),
        ("x-unheard-of", gzip(PAGE)),
        ("br", zstd(PAGE)),
        ("gzip", zlib),
    ];
    for (label, body) in plain.map(|label| (label, PAGE.to_vec())).into_iter().chain(others) {
        let server = serving(label, &body);
        assert_eq!(answer(settings(), get(server.url())).await.body, PAGE, "{label}");
    }
    for (label, body) in [
        ("gzip", &b"{}"[..]),
        ("br", b"just some words"),
        ("deflate", b"\n<p>caf\xe9</p>"),
        ("gzip", b"\xff\xfe<\0p\0>\0"),
        ("binary", b"\x89PNG\r\n\x1a\n"),
    ] {
        let server = serving(label, body);
        assert_eq!(answer(settings(), get(server.url())).await.body, body, "{label}");
    }
}

#[tokio::test]
async fn a_whole_gzip_stream_needs_no_trailer() {
    let whole = gzip(PAGE);
    for missing in 1..=GZIP_TRAILER {
        let server = serving("gzip", &whole[..whole.len() - missing]);
        assert_eq!(answer(settings(), get(server.url())).await.body, PAGE);
    }
}

#[tokio::test]
async fn a_whole_deflate_stream_needs_no_checksum_but_may_not_have_a_wrong_one() {
    let mut whole = drain(ZlibEncoder::new(PAGE, Compression::fast()));
    for missing in 1..=ZLIB_TRAILER {
        let server = serving("deflate", &whole[..whole.len() - missing]);
        assert_eq!(answer(settings(), get(server.url())).await.body, PAGE);
    }
    *whole.last_mut().unwrap() ^= 1;
    let server = serving("deflate", &whole);
    assert_eq!(broken(settings(), get(server.url())).await.failure, Failure::Undecodable);
}

#[tokio::test]
async fn an_error_that_cannot_be_decoded_is_still_judged_by_its_status() {
    let server =
        Server::script([Reply::status(503).header("content-encoding", "br").body([0xff; 20])]);
    let answer = answer(settings(), get(server.url())).await;
    assert_eq!((answer.status.as_u16(), &answer.body[..]), (503, &[0xff; 20][..]));
    assert_eq!(answer.headers["content-encoding"], "br");
}

#[tokio::test]
async fn a_page_that_decodes_to_more_than_the_limit_is_kept_as_it_came() {
    let large = vec![b'x'; 3 << 20];
    for (encoding, body) in [("gzip", gzip(&large)), ("zstd", zstd(&large))] {
        let server = serving(encoding, &body);
        let broken = broken(limited(2 << 20), get(server.url())).await;
        assert_eq!(
            (broken.failure, broken.undecoded.unwrap().body),
            (Failure::TooLarge, body.into())
        );
    }
}

#[tokio::test]
async fn whichever_byte_is_damaged_the_try_ends_with_its_bytes_in_hand() {
    let transport = transport(limited(100_000));
    for (encoding, body) in encodings() {
        let length = body.len();
        let server = Server::start(move |seen| {
            let mut body = body.clone();
            body[seen.nth / 2] ^= [0x01, 0xa5][seen.nth % 2];
            Reply::ok(body).header("content-encoding", encoding)
        });
        for _ in 0..2 * length {
            if let Err(broken) = transport.send(get(server.url())).await.result {
                assert_eq!(broken.undecoded.unwrap().body.len(), length, "{encoding}");
            }
        }
    }
}
