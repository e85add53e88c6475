//! `retrywise fetch`

use crate::call::CallArgs;
use crate::exit::{Exit, Result};

#[derive(clap::Args)]
pub(crate) struct Fetch {
    #[command(flatten)]
    call: CallArgs,
}

impl Fetch {
    pub(super) async fn run(self) -> Result<Exit> {
        self.call.run(|request| request).await
    }
}
