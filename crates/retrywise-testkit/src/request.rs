//! Reading one HTTP/1.1 request.

use std::io;
use std::time::Instant;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

/// A request as the server read it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Seen {
    /// When its last byte arrived.
    pub at: Instant,
    /// The method.
    pub method: Method,
    /// The request target exactly as sent, query included.
    pub uri: String,
    /// The request target up to the `?`.
    pub path: String,
    /// The decoded query pairs, in order.
    pub query: Vec<(String, String)>,
    /// The headers.
    pub headers: HeaderMap,
    /// The body.
    pub body: Bytes,
    /// How many earlier requests had the same [`target`](Self::target): 0 for the first.
    pub nth: usize,
    /// Which connection carried it: 0 for the first that the server accepted.
    pub connection: usize,
}

impl Seen {
    /// The first query parameter with this name.
    pub fn param(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// The first header with this name, if it is text.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The page asked for: the `url` parameter, else the path.
    pub fn target(&self) -> &str {
        self.param("url").unwrap_or(&self.path)
    }

    pub(crate) async fn read(stream: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Self> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if stream.read_until(b'\n', &mut head).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let mut slots = [httparse::EMPTY_HEADER; 128];
        let mut parsed = httparse::Request::new(&mut slots);
        parsed.parse(&head).map_err(io::Error::other)?;
        let mut headers = HeaderMap::new();
        for header in parsed.headers.iter() {
            headers.append(
                HeaderName::try_from(header.name).map_err(io::Error::other)?,
                HeaderValue::from_bytes(header.value).map_err(io::Error::other)?,
            );
        }
        assert!(!headers.contains_key("transfer-encoding"), "a request's body needs a length");
        let length = headers.get("content-length").and_then(|n| n.to_str().ok()?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        stream.read_exact(&mut body).await?;
        let uri = parsed.path.unwrap_or_default();
        let (path, query) = uri.split_once('?').unwrap_or((uri, ""));
        Ok(Self {
            at: Instant::now(),
            method: parsed.method.unwrap_or_default().parse().map_err(io::Error::other)?,
            uri: uri.to_owned(),
            path: path.to_owned(),
            query: form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
            headers,
            body: body.into(),
            nth: 0,
            connection: 0,
        })
    }
}
