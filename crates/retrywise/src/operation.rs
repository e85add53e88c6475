//! Any async operation under the policy, judged by your own classifier.
//!
//! ```
//! use retrywise::{Policy, Runner, Verdict};
//! use tokio::net::TcpStream;
//!
//! async fn connect(address: &str) -> Result<TcpStream, Box<dyn std::error::Error>> {
//!     let runner = Runner::new(&Policy::default())?;
//!     let outcome = runner.on(address).run(
//!         || TcpStream::connect(address),
//!         |result| if result.is_ok() { Verdict::success() } else { Verdict::transient() },
//!     );
//!     Ok(outcome.await.result??)
//! }
//! ```

use retrywise_core::{
    self as core, Failure, Policy, PolicyError, Provider, Reason, Report, Rules, Usage, Verdict,
};
use tracing::Instrument;

use crate::gate::{Gate, Ticket};

/// Runs async operations under one policy.
///
/// Clones are cheap, and share the slots, the budget, the breakers and the spend cap.
#[derive(Clone, Debug)]
pub struct Runner {
    gate: Gate,
}

impl Runner {
    /// Checks the policy, whose preset is `standard` unless it names another.
    pub fn new(policy: &Policy) -> Result<Self, PolicyError> {
        Ok(Self { gate: Gate::new(Rules::new(Provider::DIRECT, policy)?) })
    }

    /// Starts a call that counts against this host or resource: its breaker, its budget and its
    /// settings in the policy. Case does not matter. The name is logged, so keep secrets out of it.
    pub fn on(&self, resource: &str) -> Operation {
        let resource = resource.to_ascii_lowercase();
        Operation { gate: self.gate.clone(), resource, most_credits: 0, retries: None }
    }

    /// What this runner and its clones have spent, and what they hold now.
    pub fn usage(&self) -> Usage {
        self.gate.usage()
    }
}

/// One call, not yet made.
#[derive(Clone, Debug)]
#[must_use = "nothing happens until it is run"]
pub struct Operation {
    gate: Gate,
    resource: String,
    most_credits: u64,
    retries: Option<u32>,
}

impl Operation {
    /// The most that one try can cost. The spend cap reserves it before each try, and a try that
    /// times out or is dropped counts as maybe charged this much. The default is 0.
    pub fn costs_at_most(self, credits: u64) -> Self {
        Self { most_credits: credits, ..self }
    }

    /// Gives this call its own number of retries: 0 for work that must not be done twice.
    pub fn retries(self, retries: u32) -> Self {
        Self { retries: Some(retries), ..self }
    }

    /// Makes the call. `make_try` starts each try, and `classify` says what its result amounts to.
    ///
    /// A try that passes the policy's `timeout` is dropped, and counts as maybe charged. The work
    /// is taken as safe to repeat, so the `standard` preset then retries it.
    ///
    /// Dropping this future cancels the call, and gives back its slot or its place in line.
    pub async fn run<F: Future>(
        self,
        make_try: impl FnMut() -> F,
        classify: impl FnMut(&F::Output) -> Verdict,
    ) -> Outcome<F::Output> {
        let mut call = self.gate.rules().operation(&self.resource, self.most_credits);
        if let Some(retries) = self.retries {
            call = call.with_retries(retries);
        }
        let span = tracing::info_span!("call", host = self.resource);
        drive(self.gate.enter(call), make_try, classify).instrument(span).await
    }
}

async fn drive<F: Future>(
    mut ticket: Ticket,
    mut make_try: impl FnMut() -> F,
    mut classify: impl FnMut(&F::Output) -> Verdict,
) -> Outcome<F::Output> {
    let mut last = None;
    while let Ok(timeout) = ticket.admitted(|_| {}).await {
        let verdict = match tokio::time::timeout(timeout, make_try()).await {
            Ok(result) => classify(last.insert(result)),
            Err(_) => ticket.judge(core::Outcome::failure(Failure::ReadTimeout, None)),
        };
        if ticket.settle(verdict).await.is_err() {
            break;
        }
    }
    let report = ticket.report();
    let result = last.ok_or(match report.tries() {
        [] => NoResult::NotSent(report.reason()),
        _ => NoResult::TimedOut,
    });
    Outcome { result, report }
}

/// How a call ended.
#[derive(Debug)]
#[must_use]
#[non_exhaustive]
pub struct Outcome<T> {
    /// The last result that a try returned, whether or not it was a success. A later try may have
    /// timed out: the report says.
    pub result: Result<T, NoResult>,
    /// Every try, the cost, and why the call ended.
    pub report: Report,
}

/// Why no try returned a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NoResult {
    /// The policy let no try start, so the closure was never called.
    #[error("nothing was sent or charged: {}", .0.meaning())]
    NotSent(Reason),
    /// Every try passed the policy's `timeout`.
    #[error("every try timed out, and may have been acted on; a longer timeout may let one finish")]
    TimedOut,
}
