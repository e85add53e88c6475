//! The policies that are compared. Each is an ordinary policy file.

use retrywise_core::Policy;

/// What a home-made loop does: it gives up on a slow try, retries it, and ignores `Retry-After`.
const PLAIN_LOOP: &str = "
    preset = 'sdk'
    retries = 3
    base = '2s'
    floor = '0s'
    timeout = '30s'
    time_limit = 'none'
    retry_uncertain = true
    retry_after = 'ignore'
";

/// Settings over [`PLAIN_LOOP`].
const BASELINES: [(&str, &str); 4] = [
    ("no-retry", "retries = 0"),
    ("fixed-backoff", "jitter = 'none'"),
    ("unbudgeted-jitter", "jitter = 'full'"),
    ("budget-alone", "jitter = 'full'\nbudget.enabled = true"),
];

const PRESETS: [&str; 4] = ["sdk", "strict", "standard", "pay-per-success"];

/// A policy, and the name of its row.
#[derive(Clone, Debug)]
pub struct Contender {
    /// The name of its row.
    pub name: &'static str,
    /// The policy.
    pub policy: Policy,
}

impl Contender {
    /// The usual ways to retry, then the presets.
    pub fn built_in() -> Vec<Self> {
        let read = |text: &str| Policy::from_toml(text).expect("the built-in policies are valid");
        let baselines = BASELINES.map(|(name, own)| (name, read(own).over(read(PLAIN_LOOP))));
        let presets = PRESETS.map(|name| (name, read(&format!("preset = '{name}'"))));
        baselines.into_iter().chain(presets).map(|(name, policy)| Self { name, policy }).collect()
    }
}
