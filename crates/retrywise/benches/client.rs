//! Requests a second when all succeed: our client, bare reqwest, and reqwest-retry.
//!
//! The clients run on one thread, and the server, which does next to nothing, on another. So the
//! client is the bottleneck, and none of its cost hides behind the server's.

use std::net::{SocketAddr, TcpListener};
use std::time::{Duration, Instant};

use reqwest::header::ACCEPT_ENCODING;
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;
use retrywise::{Client, Policy, Provider};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const CONCURRENCY: u32 = 32;
const PAGE_BYTES: usize = 16 * 1024;
/// Many short rounds, taken in turn, so that a noisy moment falls on all alike.
const ROUNDS: usize = 41;
const ROUND: Duration = Duration::from_millis(200);
const TIMEOUT: Duration = Duration::from_secs(200);

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let base_url = format!("http://{}/v1/", start_server());
    // The same timeout and the same bytes on the wire as ours.
    let headers = [(ACCEPT_ENCODING, "gzip, deflate, br".parse().unwrap())].into_iter().collect();
    let bare = reqwest::Client::builder().no_proxy().default_headers(headers).timeout(TIMEOUT);
    let bare = bare.build().unwrap();
    let backoff = ExponentialBackoff::builder().build_with_max_retries(2);
    let retrying = reqwest_middleware::ClientBuilder::new(bare.clone())
        .with(RetryTransientMiddleware::new_with_policy(backoff))
        .build();
    let [ours, unchecked] = ["true", "false"].map(|detect_blocks| {
        let policy =
            Policy::default().concurrency(CONCURRENCY).set("detect_blocks", detect_blocks).unwrap();
        let builder = Client::builder(Provider::ZENROWS).api_key("benchmark").base_url(&base_url);
        builder.policy(policy).build().unwrap()
    });
    let api_url = |target: &str| {
        reqwest::Url::parse_with_params(&base_url, [("apikey", "benchmark"), ("url", target)])
            .unwrap()
    };

    let mut rates = [const { Vec::new() }; 4];
    for _ in 0..ROUNDS {
        rates[0].push(
            rate(async |url| body(bare.get(api_url(&url)).send().await.unwrap()).await).await,
        );
        rates[1].push(
            rate(async |url| body(retrying.get(api_url(&url)).send().await.unwrap()).await).await,
        );
        for (rates, client) in rates[2..].iter_mut().zip([&ours, &unchecked]) {
            rates.push(rate(async |url| client.get(url).send().await.unwrap().bytes().len()).await);
        }
    }

    println!("| Client | Requests a second | Of bare reqwest's |\n| --- | --- | --- |");
    let names = ["bare reqwest", "reqwest-retry", "retrywise", "retrywise, with no page checks"];
    for (name, own) in names.into_iter().zip(&rates) {
        let shares = own.iter().zip(&rates[0]).map(|(own, bare)| 100.0 * own / bare);
        println!("| {name} | {:.0} | {:.1}% |", median(own.clone()), median(shares.collect()));
    }
}

async fn body(response: reqwest::Response) -> usize {
    response.bytes().await.unwrap().len()
}

async fn rate(fetch: impl AsyncFn(String) -> usize) -> f64 {
    let began = Instant::now();
    let caller = async |host| {
        let mut pages = 0u32;
        while began.elapsed() < ROUND {
            assert_eq!(fetch(format!("https://shop{host}.test/item/{pages}")).await, PAGE_BYTES);
            pages += 1;
        }
        pages
    };
    let pages = futures_util::future::join_all((0..CONCURRENCY).map(caller)).await;
    f64::from(pages.into_iter().sum::<u32>()) / began.elapsed().as_secs_f64()
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn start_server() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(|| serve(listener));
    address
}

#[tokio::main(flavor = "current_thread")]
async fn serve(listener: TcpListener) {
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    let answer: &str = format!(
        "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: {PAGE_BYTES}\r\n\
         Concurrency-Limit: 100\r\nConcurrency-Remaining: 60\r\nX-Request-Credits: 1\r\n\r\n{}",
        "x".repeat(PAGE_BYTES)
    )
    .leak();
    while let Ok((mut socket, _)) = listener.accept().await {
        socket.set_nodelay(true).unwrap();
        tokio::spawn(async move {
            // On loopback, a request this small arrives in one piece.
            let mut request = [0; 1024];
            while socket.read(&mut request).await.is_ok_and(|length| length > 0)
                && socket.write_all(answer.as_bytes()).await.is_ok()
            {}
        });
    }
}
