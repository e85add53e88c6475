//! What the commands about a bulk job share.

pub(crate) mod command;
pub(crate) mod opening;
mod progress;
pub(crate) mod stopped;
pub(crate) mod summary;

use std::pin::pin;

use retrywise::Client;
use retrywise_jobs::{Finished, Interrupt, Job, Settings};
use tokio::sync::watch;

use self::progress::Display;
use crate::exit::{self, Exit, Result};
use crate::interrupt::Interrupts;

/// Runs a job with its progress on stderr. The first interrupt drains it, and the second leaves.
pub(crate) async fn run(
    job: Job,
    client: &Client,
    settings: Settings,
    mut interrupts: Interrupts,
    quiet: bool,
) -> Result<Finished> {
    let display = Display::new(client.provider(), quiet);
    let (interrupt, interrupted) = watch::channel(Interrupt::None);
    let mut on_event = |event: retrywise_jobs::Event<'_>| display.show(&event);
    let mut running = pin!(job.run(client, settings, interrupted, &mut on_event));
    loop {
        tokio::select! {
            finished = &mut running => return finished.map_err(failure),
            () = interrupts.next() => {
                let first = *interrupt.borrow() == Interrupt::None;
                if first {
                    display.say("Keeping the tries in flight; interrupt again to leave at once.");
                }
                interrupt.send_replace(if first { Interrupt::Drain } else { Interrupt::Leave });
            }
        }
    }
}

/// A job that cannot be used is bad usage, unless the disk is to blame.
pub(crate) fn failure(error: retrywise_jobs::Error) -> exit::Error {
    let exit = if error.is_usage() { Exit::Usage } else { Exit::Resumable };
    exit::Error::new(exit, error)
}
