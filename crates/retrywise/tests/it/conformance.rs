//! The cases in `conformance/cases.json`, which the Python and Node clients pass too.

use std::io;
use std::time::Instant;

use futures_util::future::join_all;
use retrywise::serde_json::{Value, json};
use retrywise::{Client, Error, Money, Policy, Response};
use retrywise_testkit::conformance::{Case, Request, Staged, Suite};

use crate::support::*;

#[tokio::test]
async fn every_case_ends_as_it_must_in_every_language() {
    let suite = Suite::start();
    // Made first: loading the system's roots would hold up the tries of the other cases.
    let clients: Vec<_> = suite.cases().map(client).collect();
    soon(join_all(suite.staged().iter().zip(&clients).map(check))).await;
}

async fn check((staged, client): (&Staged, &Client)) {
    let Case { name, request, calls, expect, .. } = &staged.case;
    for _ in 1..*calls {
        let _ = call(client, request).await;
    }
    let started = Instant::now();
    let result = call(client, request).await;
    assert!(started.elapsed().as_secs_f64() >= expect.least_seconds, "{name}");

    let report = result.as_ref().map_or_else(|error| error.report().unwrap(), Response::report);
    let tries = report.tries().iter().map(|each| match each.verdict.failure {
        Some(failure) => json!(failure.name()),
        None => json!(each.verdict.status),
    });
    let cost = report.cost();
    assert_eq!(
        (report.reason().name(), &tries.collect::<Vec<Value>>(), report.fell_back()),
        (&*expect.reason, &expect.tries, expect.fell_back),
        "{name}"
    );
    assert_eq!(
        (cost.credits, cost.credits_uncertain),
        (expect.credits, expect.credits_uncertain),
        "{name}"
    );
    assert_eq!((report.cached(), report.missing()), (expect.cached, expect.missing), "{name}");
    assert_eq!(report.money().map(Money::exact), expect.cost, "{name}");
    if let Some(expected) = &expect.routes {
        let routes: Vec<_> = report.tries().iter().map(|each| each.route.to_string()).collect();
        assert_eq!(&routes, expected, "{name}");
    }
    assert_eq!(result.ok().map(|page| page.text().into_owned()), expect.body, "{name}");
    assert_eq!(staged.seen(), expect.seen, "{name}");
}

fn client(case: &Case) -> Client {
    let mut builder = Client::builder(case.provider.parse().unwrap());
    if let (Some(key), Some(url)) = (&case.api_key, &case.base_url) {
        builder = builder.api_key(key).base_url(url);
    }
    let policy = case.policy.iter().try_fold(Policy::default(), |it, (k, v)| it.set(k, v));
    let builder = builder.resolver(|_| async { Err(io::Error::other("no such name")) });
    builder.policy(policy.unwrap()).build().unwrap()
}

async fn call(client: &Client, request: &Request) -> Result<Response, Error> {
    let mut call = client.get(&request.url).method(&request.method);
    call = request.params.iter().fold(call, |call, (name, value)| call.param(name, value));
    call = request.headers.iter().fold(call, |call, (name, value)| call.header(name, value));
    if let Some(body) = &request.body {
        call = call.body(body.clone());
    }
    if let Some(mode) = &request.extract {
        call = call.extract(mode);
    }
    call.await
}
