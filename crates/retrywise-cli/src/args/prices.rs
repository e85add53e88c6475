//! Prices for a job that is only looked at.

use anyhow::{Result, bail};
use retrywise::{Money, Provider};
use retrywise_core::Tariff;
use retrywise_jobs::Status;

use crate::price::PricePerGb;

#[derive(clap::Args)]
pub(crate) struct PriceArgs {
    /// The price of 10^9 bytes [default: the job's own]
    #[arg(long, value_name = "PRICE")]
    pub(crate) price_per_gb: Option<PricePerGb>,
    /// The price of 1,000 credits [default: the job's own]
    #[arg(long, value_name = "PRICE")]
    price_per_1000: Option<Money>,
}

impl PriceArgs {
    pub(crate) fn tariff(&self) -> Tariff {
        Tariff { per_1000: self.price_per_1000, per_gb: self.price_per_gb.map(Money::from) }
    }

    /// A price per GB means nothing for a job that went through an API.
    pub(crate) fn check(&self, status: &Status) -> Result<()> {
        let api = status.provider.as_deref().filter(|&name| name != Provider::DIRECT.name());
        if let (Some(api), Some(_)) = (api, self.price_per_gb) {
            bail!("this job used {api}, which bills in credits; leave --price-per-gb out");
        }
        Ok(())
    }
}
