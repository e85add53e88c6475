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
    self as core, Attempt, Failure, Fetch, Policy, PolicyError, Provider, Reason, Report, Rules,
    Usage, Verdict,
};
use tracing::Instrument;

use crate::executor::{Executor, Sender, Sent, Ticket};

/// Runs async operations under one policy.
///
/// Clones are cheap, and share the slots, the budget, the breakers and the spend cap.
#[derive(Clone, Debug)]
pub struct Runner {
    executor: Executor,
}

impl Runner {
    /// Checks the policy, whose preset is `standard` unless it names another.
    pub fn new(policy: &Policy) -> Result<Self, PolicyError> {
        Ok(Self { executor: Executor::new(Rules::new(Provider::DIRECT, policy)?)? })
    }

    /// Starts a call that counts against this host or resource: its breaker, its budget and its
    /// settings in the policy. Case does not matter. The name is logged, so keep secrets out of it.
    pub fn on(&self, resource: &str) -> Operation {
        let resource = resource.to_ascii_lowercase();
        Operation { executor: self.executor.clone(), resource, most_credits: 0, retries: None }
    }

    /// What this runner and its clones have spent, and what they hold now.
    pub fn usage(&self) -> Usage {
        self.executor.usage()
    }
}

/// One call, not yet made.
#[derive(Clone, Debug)]
#[must_use = "nothing happens until it is run"]
pub struct Operation {
    executor: Executor,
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
    /// Dropping this future cancels the call, and gives back its slot or its place in the queue.
    pub async fn run<F: Future>(
        self,
        make_try: impl FnMut() -> F,
        classify: impl FnMut(&F::Output) -> Verdict,
    ) -> Outcome<F::Output> {
        let mut fetch = Fetch::operation(self.executor.rules(), &self.resource, self.most_credits);
        if let Some(retries) = self.retries {
            fetch = fetch.with_retries(retries);
        }
        let span = tracing::info_span!("call", host = self.resource);
        let mut ticket = self.executor.enter(fetch);
        let mut work = Work { make_try, classify };
        let fetched = ticket.run(&mut work, &mut ()).instrument(span).await;
        let report = ticket.fetch().report();
        let result = fetched.answer.ok_or(match report.tries() {
            [] => NoResult::NotSent(report.reason()),
            _ => NoResult::TimedOut,
        });
        Outcome { result, report }
    }
}

/// The user's two closures.
struct Work<M, C> {
    make_try: M,
    classify: C,
}

impl<F: Future, M: FnMut() -> F, C: FnMut(&F::Output) -> Verdict> Sender for Work<M, C> {
    type Answer = F::Output;

    async fn send(&mut self, ticket: &Ticket, attempt: Attempt) -> Option<Sent<F::Output>> {
        Some(match tokio::time::timeout(attempt.timeout, (self.make_try)()).await {
            Ok(result) => ((self.classify)(&result), Ok(result)),
            Err(elapsed) => {
                let outcome = core::Outcome::failure(Failure::ReadTimeout, None);
                (ticket.judge(outcome), Err(elapsed.to_string()))
            }
        })
    }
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
