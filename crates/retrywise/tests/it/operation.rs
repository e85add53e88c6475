//! Any async operation, under the user's own classifier.

use std::future::{pending, ready};
use std::io;

use retrywise::operation::{NoResult, Outcome};
use retrywise::{Reason, Runner, Verdict};
use retrywise_testkit::{DeadPort, Reply, Server};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{SHORT, ms, quick, soon, until};

/// A client that is not ours: one request on a bare socket, for its status line.
async fn status_line(address: std::net::SocketAddr) -> io::Result<String> {
    let mut socket = TcpStream::connect(address).await?;
    socket.write_all(b"GET / HTTP/1.1\r\nhost: test\r\n\r\n").await?;
    let mut line = [0; 12];
    socket.read_exact(&mut line).await?;
    Ok(String::from_utf8_lossy(&line).into_owned())
}

fn classify(result: &io::Result<String>) -> Verdict {
    match result.as_deref() {
        Ok("HTTP/1.1 200") => Verdict::success().charged(5),
        Ok("HTTP/1.1 429") => Verdict::transient().wait(ms(60)),
        Ok("HTTP/1.1 503") | Err(_) => Verdict::transient(),
        Ok(_) => Verdict::permanent(),
    }
}

async fn ask(runner: &Runner, server: &Server) -> Outcome<io::Result<String>> {
    soon(runner.on("api").costs_at_most(5).run(|| status_line(server.addr()), classify)).await
}

fn ending<T>(outcome: &Outcome<T>) -> (Reason, usize) {
    (outcome.report.reason(), outcome.report.tries().len())
}

#[tokio::test]
async fn the_classifier_decides_retries_waits_and_cost() {
    let server = Server::script([Reply::status(503), Reply::status(429), Reply::ok("")]);
    let outcome = ask(&Runner::new(&quick()).unwrap(), &server).await;
    assert_eq!((ending(&outcome), outcome.report.cost().credits), ((Reason::Success, 3), 5));
    assert!(server.gaps()[1] >= ms(60));
    assert_eq!(outcome.result.unwrap().unwrap(), "HTTP/1.1 200");
}

#[tokio::test]
async fn the_last_error_is_kept_when_the_standard_retries_run_out() {
    let (port, runner) = (DeadPort::refusing(), Runner::new(&quick()).unwrap());
    let outcome = runner.on("api").run(|| status_line(port.addr()), classify).await;
    assert_eq!(ending(&outcome), (Reason::Retries, 4));
    assert_eq!(outcome.result.unwrap().unwrap_err().kind(), io::ErrorKind::ConnectionRefused);
}

#[tokio::test]
async fn clones_share_the_spend_cap_and_say_that_nothing_was_sent() {
    let server = Server::script([Reply::ok("")]);
    let runner = Runner::new(&quick().max_credits(9)).unwrap();
    assert_eq!(ending(&ask(&runner, &server).await), (Reason::Success, 1));
    let refused = ask(&runner.clone(), &server).await.result.unwrap_err();
    assert_eq!((refused, server.seen().len()), (NoResult::NotSent(Reason::SpendCap), 1));
    assert!(refused.to_string().starts_with("nothing was sent"));
}

#[tokio::test]
async fn a_try_that_times_out_is_maybe_charged() {
    let server = Server::script([Reply::hang()]);
    let runner = Runner::new(&quick().timeout(SHORT)).unwrap();
    let once = runner.on("api").costs_at_most(5).retries(0);
    let outcome = once.run(|| status_line(server.addr()), classify).await;
    assert_eq!((outcome.report.tries().len(), outcome.report.cost().credits_uncertain), (1, 5));
    assert_eq!(outcome.result.unwrap_err(), NoResult::TimedOut);
}

#[tokio::test]
async fn a_failing_resource_is_parked_alone() {
    let runner = Runner::new(&quick().retries(0)).unwrap();
    let fail = |resource| runner.on(resource).run(|| ready(()), |()| Verdict::transient());
    for _ in 0..20 {
        assert_eq!(fail("down").await.result, Ok(()));
    }
    assert_eq!(fail("DOWN").await.result, Err(NoResult::NotSent(Reason::Parked)));
    assert_eq!(fail("other").await.result, Ok(()));
}

#[tokio::test]
async fn a_dropped_call_gives_back_its_slot_and_its_reservation() {
    let runner = Runner::new(&quick().concurrency(1).max_credits(100)).unwrap();
    let stuck = runner.on("api").costs_at_most(5).run(pending::<()>, |()| Verdict::success());
    let stuck = tokio::spawn(stuck);
    until(|| runner.usage().in_flight == 1).await;
    stuck.abort();
    assert!(stuck.await.unwrap_err().is_cancelled());
    let usage = runner.usage();
    assert_eq!((usage.in_flight, usage.reserved, usage.spent.credits_uncertain), (0, 0, 5));
    assert_eq!(ending(&ask(&runner, &Server::script([Reply::ok("")])).await), (Reason::Success, 1));
}
