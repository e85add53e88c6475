//! What the commands about a bulk job share.

pub(crate) mod command;
pub(crate) mod fresh;
pub(crate) mod opening;
pub(crate) mod progress;
pub(crate) mod stopped;
pub(crate) mod summary;
mod waits;
pub(crate) mod warnings;

use std::pin::pin;

use retrywise::Provider;
use retrywise_jobs::{Finished, Interrupt, Job};

use self::progress::Display;
use crate::exit::{self, Exit, Result};
use crate::interrupt::Interrupts;

/// Runs a job with its progress on stderr. The first interrupt drains it, and the second leaves.
pub(crate) async fn run(
    mut job: Job,
    provider: Provider,
    mut interrupts: Interrupts,
    quiet: bool,
) -> Result<Finished> {
    let mut display = Display::new(provider, quiet);
    let (screen, handle) = (display.screen(), job.handle());
    job.on_event(move |event| display.show(&event));
    let (mut finishing, mut how) = (pin!(job.finish()), Interrupt::Drain);
    loop {
        tokio::select! {
            finished = &mut finishing => return finished.map_err(failure),
            () = interrupts.next() => {
                if how == Interrupt::Drain {
                    screen.say("Waiting for the requests in flight; interrupt again to leave at once.");
                }
                handle.interrupt(std::mem::replace(&mut how, Interrupt::Leave));
            }
        }
    }
}

/// A job that cannot be used is bad usage, unless the disk is to blame.
pub(crate) fn failure(error: retrywise_jobs::Error) -> exit::Error {
    let exit = if error.is_usage() { Exit::Usage } else { Exit::Resumable };
    exit::Error::new(exit, error)
}
