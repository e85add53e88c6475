//! Runs an async call to its end on behalf of a thread.

use std::sync::Arc;
use std::{fmt, io, panic, thread};

use tokio::runtime::{Builder, Handle, Runtime};
use tracing::instrument::{Instrument, WithSubscriber};

use crate::error::Error;
use crate::marker::Mode;

/// The request blocks its thread when it is sent.
#[derive(Clone)]
pub struct Blocking {
    handle: Handle,
    _owner: Arc<Owner>,
}

struct Owner(Option<Runtime>);

impl Mode for Blocking {
    /// One thread tends the connections and timers. Each call runs on its caller's own.
    fn start() -> Result<Self, Error> {
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).thread_name("retrywise").enable_all().build();
        let runtime = runtime.map_err(no_thread)?;
        Ok(Self { handle: runtime.handle().clone(), _owner: Arc::new(Owner(Some(runtime))) })
    }
}

impl Blocking {
    pub(crate) fn run<T: Send>(
        &self,
        call: impl Future<Output = Result<T, Error>> + Send,
    ) -> Result<T, Error> {
        if Handle::try_current().is_err() {
            return self.handle.block_on(call);
        }
        // tokio panics if a thread that drives one runtime blocks on another.
        let call = call.in_current_span().with_current_subscriber();
        thread::scope(|scope| {
            let aside = thread::Builder::new().spawn_scoped(scope, || self.handle.block_on(call));
            aside.map_err(no_thread)?.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
        })
    }
}

impl fmt::Debug for Blocking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Blocking")
    }
}

/// A runtime's own drop waits for its threads, and so panics in async code.
impl Drop for Owner {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

fn no_thread(error: io::Error) -> Error {
    Error::Setup(format!("the blocking client could not start its thread: {error}"))
}
