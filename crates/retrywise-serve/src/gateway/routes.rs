//! What each path does.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http::header::{ALLOW, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Method, Request, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};

use super::allowance::tie;
use super::call::Call;
use super::headers::{self, TRIES};
use super::keys::Tenant;
use super::problem::{Code, Problem};
use super::scrape::{Query, Scrape};
use super::settings::holds_keys;
use super::{Reply, Shared};

const PLAIN_TEXT: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The reply to any request.
pub(super) async fn answer(shared: &Arc<Shared>, mut request: Request<Incoming>) -> Reply {
    let start = Instant::now();
    // The guard comes first, since it may change the path.
    let served = match (shared.guard.admit(&mut request), request.uri().path()) {
        (Err(code), _) => Err(code.into()),
        (Ok(()), "/healthz") => return own_page(request.method(), PLAIN_TEXT, "ok\n".into()),
        (Ok(()), "/metrics") => {
            return own_page(request.method(), OPEN_METRICS, shared.metrics.render(shared));
        }
        (Ok(()), _) => serve(shared, request).await,
    };
    match served {
        Ok(reply) => {
            shared.metrics.answered(start.elapsed());
            reply
        }
        Err(problem) => {
            shared.metrics.problem(problem.code);
            tracing::info!(code = problem.code.name, "refused");
            problem.reply()
        }
    }
}

fn own_page(method: &Method, content_type: &'static str, text: String) -> Reply {
    let mut reply = Reply::default();
    if [Method::GET, Method::HEAD].contains(method) {
        reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        *reply.body_mut() = text.into();
    } else {
        reply.headers_mut().insert(ALLOW, HeaderValue::from_static("GET,HEAD"));
        *reply.status_mut() = StatusCode::METHOD_NOT_ALLOWED;
    }
    reply
}

async fn serve(shared: &Arc<Shared>, request: Request<Incoming>) -> Result<Reply, Problem> {
    let (Parts { method, uri, mut headers, .. }, body) = request.into_parts();
    let (provider, rules) = (shared.upstream.provider(), shared.upstream.executor().rules());
    let route = route(uri.path(), &shared.base_path).ok_or(Code::NO_ROUTE)?;
    let query = Query::read(provider, uri.query().unwrap_or_default())?;
    let key = match query.key(provider, &headers) {
        // The other routes act on a whole account, and are not for whoever has the token.
        _ if holds_keys(&shared.upstream) && !route.is_empty() => return Err(Code::NO_ROUTE.into()),
        Err(_) if holds_keys(&shared.upstream) => String::new(),
        key => key?,
    };
    let _caller = shared.callers.take(1).ok_or(Code::TOO_MANY_CALLERS)?;
    let body = read_body(shared, body).await?;
    headers::clean_request(&mut headers);

    if !route.is_empty() {
        if rules.is_offline() {
            return Err(Code::OFFLINE.into());
        }
        let account = shared.keys.account(&shared.upstream, &key)?;
        let route = uri.query().map_or(route.to_owned(), |query| format!("{route}?{query}"));
        // Boxed, or every waiting caller would carry the room for it.
        return Box::pin(pass_through(shared, &account, method, &route, headers, body)).await;
    }
    let scrape = Scrape::new(provider, &key, &method, query, headers, body)?;
    rules.check_size(&scrape.request).map_err(|_| Code::URL_TOO_LONG)?;
    let fetch = scrape.fetch(rules, &key)?;
    let account = shared.keys.account(&shared.upstream, &key)?;
    Ok(Call::new(shared.clone(), account, scrape).make(fetch).await)
}

/// The part of the path after the provider's own, which is empty for a request for a page.
/// Only plain segments pass: no other can lead out of the base, or back to it around the policy.
fn route<'a>(path: &'a str, base_path: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(base_path.trim_end_matches('/'))?;
    // A client may add a slash of its own to a base URL that ends in one.
    let route = match rest.trim_start_matches('/') {
        "" => return Some(""),
        route => rest.starts_with('/').then_some(route)?,
    };
    let is_plain = |segment: &str| {
        segment.bytes().any(|byte| byte != b'.')
            && segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~:".contains(&byte))
    };
    route.strip_suffix('/').unwrap_or(route).split('/').all(is_plain).then_some(route)
}

/// The whole body, which counts as held from when each piece arrives until it is dropped.
async fn read_body(shared: &Shared, mut body: Incoming) -> Result<Bytes, Problem> {
    let limit = shared.upstream.executor().rules().max_body_bytes().min(shared.limits.held_bytes);
    if body.size_hint().lower() > limit {
        return Err(Code::BODY_TOO_LARGE.into());
    }
    let mut share = shared.bodies.take(0).ok_or(Code::TOO_MANY_BYTES)?;
    if body.is_end_stream() {
        return Ok(Bytes::new());
    }
    let read = async {
        let mut whole = Vec::new();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| Code::BAD_REQUEST.because("the body was cut short"))?;
            let piece = frame.into_data().unwrap_or_default();
            if (whole.len() + piece.len()) as u64 > limit {
                return Err(Code::BODY_TOO_LARGE.into());
            }
            if !share.grow(piece.len() as u64) {
                return Err(Code::TOO_MANY_BYTES.into());
            }
            whole.extend_from_slice(&piece);
        }
        Ok(tie(whole.into_boxed_slice().into(), share))
    };
    tokio::time::timeout(shared.limits.request_timeout, read)
        .await
        .map_err(|_| Code::SLOW_REQUEST)?
}

/// Sends a request for one of the provider's other routes once, with its key where it came.
async fn pass_through(
    shared: &Shared,
    account: &Tenant,
    method: Method,
    route: &str,
    headers: http::HeaderMap,
    body: Bytes,
) -> Result<Reply, Problem> {
    let _alone = Some(account.turnstile.lock().await).filter(|_| !account.works());
    let room = shared.draining.run_until_cancelled(shared.room.reserve()).await;
    let room = room.ok_or(Code::DRAINING)?;
    let sent = account.client.relay_once(method, route, headers, body).await;
    let mut answer = sent.map_err(|(maybe_sent, cause)| {
        if maybe_sent { Code::MAYBE_CHARGED } else { Code::UNREACHABLE }.because(cause)
    })?;
    if answer.status().is_success() {
        account.worked();
    }
    headers::clean_answer(answer.headers_mut());
    answer.headers_mut().insert(TRIES, 1.into());
    Ok(answer.map(|body| shared.room.hold(body, Some(room))))
}
