//! What the commands about a bulk job share.

pub(crate) mod command;
mod progress;
pub(crate) mod summary;

use std::pin::pin;

use anyhow::anyhow;
use retrywise::{Client, Provider};
use retrywise_jobs::{Finished, Interrupt, Job, Settings, Status};
use tokio::sync::watch;

use self::progress::Display;
use crate::exit::{self, Exit, Result};
use crate::interrupt::Interrupts;
use crate::price::PricePerGb;

/// Runs a job with its progress on stderr. The first interrupt drains it, and the second leaves.
pub(crate) async fn run(
    job: Job,
    client: &Client,
    settings: Settings,
    mut interrupts: Interrupts,
    price: Option<PricePerGb>,
    quiet: bool,
) -> Result<Finished> {
    let display = Display::new(client.provider(), price, quiet);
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

/// A price per GB means nothing for a job that went through an API.
pub(crate) fn check_price(status: &Status, price: Option<PricePerGb>) -> Result<()> {
    let api = status.provider.as_deref().filter(|&name| name != Provider::DIRECT.name());
    if let (Some(api), Some(_)) = (api, price) {
        Err(anyhow!("this job used {api}, which bills in credits; leave --price-per-gb out"))?;
    }
    Ok(())
}

/// A job that cannot be used is bad usage, unless the disk is to blame.
pub(crate) fn failure(error: retrywise_jobs::Error) -> exit::Error {
    let exit = if error.is_usage() { Exit::Usage } else { Exit::Resumable };
    exit::Error::new(exit, error)
}
