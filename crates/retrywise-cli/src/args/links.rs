//! Which of its pages' links a job follows.

use anyhow::{Result, ensure};
use retrywise::Policy;
use retrywise_core::Rules;

#[derive(clap::Args)]
#[command(next_help_heading = "Links")]
pub(crate) struct LinkArgs {
    /// Also fetch the same-site links that this CSS selector matches. May be repeated
    #[arg(long, value_name = "CSS")]
    follow: Vec<String>,

    /// Go at most this many links away from the input
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    max_depth: Option<String>,

    /// The most URLs that links may add [default: 10000]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    max_urls: Option<String>,

    /// Follow links even where robots.txt forbids it
    #[arg(long)]
    ignore_robots: bool,
}

impl LinkArgs {
    /// The settings that these flags give.
    pub(crate) fn policy(&self) -> Result<Policy> {
        let flags = [
            ("max_depth", self.max_depth.as_deref()),
            ("max_urls", self.max_urls.as_deref()),
            ("ignore_robots", self.ignore_robots.then_some("true")),
        ];
        let mut given = flags.into_iter().filter_map(|(key, value)| Some((key, value?)));
        let policy =
            given.try_fold(Policy::default(), |policy, (key, value)| policy.set(key, value))?;
        Ok(if self.follow.is_empty() { policy } else { policy.follow(&self.follow) })
    }

    /// Refuses a limit that would bound nothing, as its user may count on it to bound the input.
    pub(crate) fn check(&self, rules: &Rules) -> Result<()> {
        ensure!(
            rules.links_digest().is_some() || self.max_depth.is_none() && self.max_urls.is_none(),
            "--max-depth and --max-urls bound the links of --follow; add that, or bound the whole \
             job with --max-credits"
        );
        Ok(())
    }
}
