//! HTTP `CONNECT`. hyper-util has one too, but it hides the status of a refusal.

use std::io;

use retrywise_core::Failure;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::unreachable;
use crate::transport::Broken;
use crate::transport::request::Login;
use crate::transport::socket::Stream;

const MAX_HEAD_BYTES: usize = 16 << 10;
const MAX_HEADERS: usize = 100;

pub(in crate::transport) async fn open(
    stream: &mut Stream,
    host: &str,
    port: u16,
    login: Option<&Login>,
) -> Result<(), Broken> {
    let mut head =
        format!("CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n").into_bytes();
    if let Some(login) = login {
        head.extend([b"Proxy-Authorization: ", login.basic().as_bytes(), b"\r\n"].concat());
    }
    head.extend(b"\r\n");
    match ask(stream, &head).await.map_err(unreachable)? {
        200..300 => Ok(()),
        status => Err(refused(status)),
    }
}

pub(in crate::transport) fn refused(status: u16) -> Broken {
    let advice = if matches!(status, 401 | 407) { ": check its user and password" } else { "" };
    Broken::new(Failure::ProxyRefused(status), format!("the proxy answered {status}{advice}"))
}

/// Cannot read into the tunnel's own data, because in TLS the client speaks first.
async fn ask(stream: &mut Stream, request: &[u8]) -> io::Result<u16> {
    stream.write_all(request).await?;
    stream.flush().await?;
    let mut head = Vec::with_capacity(MAX_HEAD_BYTES);
    let mut parser = httparse::ParserConfig::default();
    parser
        .allow_multiple_spaces_in_response_status_delimiters(true)
        .ignore_invalid_headers_in_responses(true);
    while head.len() < MAX_HEAD_BYTES {
        if stream.read_buf(&mut head).await? == 0 {
            return Err(io::Error::other("the proxy closed without answering CONNECT"));
        }
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut answer = httparse::Response::new(&mut headers);
        match (parser.parse_response(&mut answer, &head), answer.code) {
            (Ok(httparse::Status::Partial), _) => {}
            (Ok(httparse::Status::Complete(_)), Some(status)) => return Ok(status),
            _ => return Err(io::Error::other("the proxy does not speak HTTP: check its scheme")),
        }
    }
    Err(io::Error::other("the proxy's answer to CONNECT is too long"))
}
