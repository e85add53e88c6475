//! One request with no proxy, through reqwest with all of its own initiative turned off.

use http::{HeaderMap, StatusCode};
use rustls::ClientConfig;
use tokio::time::timeout_at;
use url::Position;

use super::body::{self, Counted};
use super::request::Request;
use super::{Answer, Broken, Meter, POOL_IDLE_TIMEOUT, Settings, SetupError, diagnose};

pub(super) struct Direct {
    client: reqwest::Client,
    meter: Meter,
}

impl Direct {
    pub(super) fn new(settings: &Settings, mut tls: ClientConfig) -> Result<Self, SetupError> {
        tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        let mut builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .retry(reqwest::retry::never())
            .redirect(reqwest::redirect::Policy::none())
            .referer(false)
            .no_proxy()
            // Any other crate in the build could turn these on through a feature.
            .no_gzip()
            .no_deflate()
            .no_brotli()
            .no_zstd()
            .connect_timeout(settings.connect_timeout())
            .pool_idle_timeout(POOL_IDLE_TIMEOUT);
        if let Some(resolver) = &settings.resolver {
            builder = builder.dns_resolver(resolver.clone());
        }
        let client = builder.build().map_err(|why| SetupError::Client(diagnose::describe(&why)))?;
        Ok(Self { client, meter: settings.meter.clone() })
    }

    pub(super) async fn send(
        &self,
        request: Request,
        limit: usize,
        wire_bytes: &mut u64,
    ) -> Result<Answer, Broken> {
        let mut count = |bytes: usize| {
            *wire_bytes += bytes as u64;
            self.meter.add(bytes);
        };
        let (sent, deadline) = (request_bytes(&request), request.deadline);
        let mut response = match timeout_at(deadline, self.client.execute(request.into())).await {
            Ok(outcome) => outcome.map_err(diagnose::direct),
            Err(_) => Err(Broken::unanswered()),
        }
        .inspect_err(|broken| count(if broken.failure.maybe_sent() { sent } else { 0 }))?;

        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        count(sent + status_line_bytes(status) + header_bytes(&headers));
        body::read((status, headers), Counted { response: &mut response, count }, limit, deadline)
            .await
    }
}

impl From<Request> for reqwest::Request {
    fn from(request: Request) -> Self {
        let mut converted = Self::new(request.method, request.url);
        *converted.headers_mut() = request.headers;
        *converted.body_mut() = (!request.body.is_empty()).then(|| request.body.into());
        converted
    }
}

/// The request's size in HTTP/1.1, with the headers that hyper adds.
fn request_bytes(request: &Request) -> usize {
    let host_and_target = &request.url[Position::BeforeHost..Position::AfterQuery];
    let length_header = request
        .body
        .len()
        .checked_ilog10()
        .map_or(0, |extra_digits| "content-length: 0\r\n".len() + extra_digits as usize);
    request.method.as_str().len()
        + "  HTTP/1.1\r\nhost: \r\n".len()
        + host_and_target.len()
        + length_header
        + header_bytes(&request.headers)
        + request.body.len()
}

fn status_line_bytes(status: StatusCode) -> usize {
    "HTTP/1.1 200 \r\n".len() + status.canonical_reason().map_or(0, str::len)
}

fn header_bytes(headers: &HeaderMap) -> usize {
    let lines = headers.iter().map(|(name, value)| name.as_str().len() + value.len());
    lines.sum::<usize>() + headers.len() * ": \r\n".len() + "\r\n".len()
}
