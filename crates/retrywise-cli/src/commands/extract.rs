//! `retrywise extract`

use crate::call::CallArgs;
use crate::exit::{Exit, Result};

#[derive(clap::Args)]
pub(crate) struct Extract {
    /// Extract's mode
    #[arg(long, default_value = "auto", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    mode: String,

    #[command(flatten)]
    call: CallArgs,
}

impl Extract {
    pub(super) async fn run(self) -> Result<Exit> {
        self.call.run(|request| request.extract(self.mode)).await
    }
}
