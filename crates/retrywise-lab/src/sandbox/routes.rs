//! The API's routes, and the sandbox's own.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderValue, Method, Request, request::Parts};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use retrywise_core::SANDBOX_HEADER;
use serde_json::json;

use super::api::zenrows;
use super::reply::{self, Page, Receipt, Reply};
use super::request::{Call, Query};
use super::state::State;
use super::usage;
use crate::{Problem, Scenario};

const MAX_BODY_BYTES: usize = 16 << 20;
const DEFAULT_URLS: usize = 100;
const MAX_URLS: usize = 1_000_000;

pub(super) async fn respond(state: &Arc<State>, request: Request<Incoming>) -> Reply {
    let (head, body) = request.into_parts();
    let query = Query::of(&head);
    match (&head.method, head.uri.path()) {
        (_, path) if state.api.is_at(path) => Ok(fetch(state, &head, query, body).await),
        (&Method::GET, path) if usage::PATHS.contains(&path) => usage::respond(state, &head, query),
        (_, path) if usage::PATHS.contains(&path) => Err(Problem::BAD_METHOD),
        (&Method::GET, "/bill") => Ok(reply::json(&state.bill())),
        (&Method::POST, "/reset") => Ok(reset(state)),
        (&Method::POST, "/next-day") => {
            Ok(reply::json(&json!({ "day": state.account().next_day() })))
        }
        (&Method::GET, "/urls") => urls(state, &query).map(|urls| list(&urls)),
        (&Method::GET, "/truth") => truth(state, &query),
        (_, "/bill" | "/reset" | "/next-day" | "/urls" | "/truth") => Err(Problem::BAD_METHOD),
        _ => Err(Problem::NO_SUCH_ROUTE),
    }
    .unwrap_or_else(zenrows::problem)
}

async fn fetch(state: &Arc<State>, head: &Parts, query: Query<'_>, body: Incoming) -> Reply {
    let body = read_body(body).await;
    let call = Call::new(head, query, body.clone().unwrap_or_default());
    let tried = async {
        let request = body
            .and_then(|_| (state.api.read)(&call))
            .inspect_err(|_| state.account().count_malformed())?;
        let (answer, free_slots) = state.run(request.order(&state.model)).await?;
        Ok((Page::of(request, answer), answer.credits, free_slots))
    };
    let (page, credits, free_slots) = match tried.await {
        Ok(answered) => answered,
        Err(Problem::NO_SLOT) => (Err(Problem::NO_SLOT), 0, 0),
        Err(problem) => (Err(problem), 0, state.free_slots()),
    };
    let receipt = Receipt { id: state.next_request_id(), credits, slots: state.slots, free_slots };
    let mut reply = (state.api.write)(&call, page, &receipt);
    reply.headers_mut().insert(SANDBOX_HEADER, HeaderValue::from_static("1"));
    reply
}

async fn read_body(body: Incoming) -> Result<Bytes, Problem> {
    match Limited::new(body, MAX_BODY_BYTES).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(Problem::BODY_TOO_LARGE),
        Err(_) => Err(Problem::bad_request("The request body was cut short")),
    }
}

fn reset(state: &State) -> Reply {
    state.account().reset();
    reply::json(&state.bill())
}

fn urls(state: &State, query: &Query<'_>) -> Result<Vec<String>, Problem> {
    let count = (query.get("count").map_or(Ok(DEFAULT_URLS), str::parse).ok())
        .filter(|&count| count <= MAX_URLS)
        .ok_or(Problem::bad_request("count must be a whole number, at most 1000000"))?;
    Ok(state.model.scenario().urls(count))
}

fn list(urls: &[String]) -> Reply {
    let lines: String = urls.iter().flat_map(|url| [url, "\n"]).collect();
    reply::with_type("text/plain; charset=utf-8", lines)
}

fn truth(state: &State, query: &Query<'_>) -> Result<Reply, Problem> {
    if state.model.scenario() != Scenario::Shops {
        return Err(Problem::bad_request("Only the scenario shops has products"));
    }
    let shop = state.account().shop();
    Ok(reply::with_type("text/csv; charset=utf-8", shop.truth(&urls(state, query)?)))
}
