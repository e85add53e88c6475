//! The policy's values, and the presets that fill them in.

use std::time::Duration;

use http::Method;

use super::fields::FieldSet;
use super::identity::ParamName;
use crate::policy::{Backoff, Caps, Checks, Jitter, LedgerSetting, Rate, RequestOptions};
use crate::profile::{HostKey, Provider};
use crate::types::Tariff;

/// A whole policy to start from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Preset {
    /// For APIs that charge for successes: retries only what is known to be free.
    PayPerSuccess,
    /// For a site or a per-GB proxy: retries whatever is safe to repeat, within a budget.
    Standard,
    /// `PayPerSuccess` with no breaker or pause: each call stands alone.
    Sdk,
    /// `Standard` by the textbook: a hard budget, parks of minutes, and calls that fail fast.
    Strict,
}

impl Preset {
    pub(super) fn default_for(provider: Provider) -> Self {
        if provider.is_api() { Self::PayPerSuccess } else { Self::Standard }
    }
}

/// How far `Retry-After` is followed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum RetryAfter {
    #[default]
    Capped,
    Full,
    Ignore,
}

/// A share, in millionths, so that 30% is exactly 30%.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Ratio(pub(crate) u32);

impl Ratio {
    pub(crate) const WHOLE: u32 = 1_000_000;
    pub(crate) const EIGHTH: Self = Self(Self::WHOLE / 8);

    const fn percent(percent: u32) -> Self {
        Self(percent * (Self::WHOLE / 100))
    }

    pub(crate) fn of(self, whole: Duration) -> Duration {
        whole.saturating_mul(self.0) / Self::WHOLE
    }

    /// Whether `part` is at most this share of `whole`.
    pub(crate) fn covers(self, part: u64, whole: u64) -> bool {
        part * u64::from(Self::WHOLE) <= whole * u64::from(self.0)
    }

    /// Whether `part` is at least this share of `whole`.
    pub(crate) fn reached_by(self, part: u64, whole: u64) -> bool {
        part * u64::from(Self::WHOLE) >= whole * u64::from(self.0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Size(pub(crate) u64);

/// The user's own lists, laid over the profile's table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Statuses {
    pub(crate) retried: Vec<u16>,
    pub(crate) finals: Vec<u16>,
    pub(crate) charged: Vec<u16>,
    pub(crate) free: Vec<u16>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct BudgetTuning {
    pub(crate) enabled: bool,
    pub(crate) ratio: Ratio,
    pub(crate) reserve: u32,
    pub(crate) overall_reserve: u32,
    pub(crate) window: Duration,
    pub(crate) refund: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct BreakerTuning {
    pub(crate) enabled: bool,
    pub(crate) failure_rate: Ratio,
    pub(crate) window: u32,
    pub(crate) min_park: Duration,
    pub(crate) max_park: Duration,
    pub(crate) block_park: Option<Duration>,
    pub(crate) gap: Ratio,
    pub(crate) adaptive: bool,
    pub(crate) wait: Duration,
    pub(crate) sample: Option<u32>,
}

impl BreakerTuning {
    /// A classic circuit breaker: it only counts failures, and refuses every call while it is open.
    fn textbook(self) -> Self {
        let (block_park, gap, wait) = (None, Ratio::EIGHTH, Duration::ZERO);
        Self { block_park, gap, adaptive: false, wait, sample: None, ..self }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Limits {
    pub(crate) url: Size,
    pub(crate) body: Size,
    pub(crate) answer: Size,
    pub(crate) hosts: u32,
}

/// Every value of a policy. `keys.rs` names and explains each one.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tuning {
    pub(crate) retries: u32,
    pub(crate) retry_methods: Vec<Method>,
    pub(crate) retry_uncertain: bool,
    pub(crate) statuses: Statuses,
    pub(crate) checks: Checks,
    pub(crate) bad_page_retries: u32,
    pub(crate) fields: FieldSet,
    pub(crate) max_depth: Option<u32>,
    pub(crate) max_urls: Option<u64>,
    pub(crate) ignore_robots: bool,
    pub(crate) backoff: Backoff,
    pub(crate) retry_after: RetryAfter,
    /// This is not a setting. It is off only under `sdk`, since the vendor's SDK reads no such
    /// headers.
    pub(crate) reads_limit_headers: bool,
    pub(crate) pause: bool,
    pub(crate) time_limit: Option<Duration>,
    pub(crate) timeout: Duration,
    pub(crate) keep_late: bool,
    pub(crate) queue_timeout: Option<Duration>,
    pub(crate) concurrency: Option<u32>,
    pub(crate) host_concurrency: Option<u32>,
    pub(crate) start_slots: Option<u32>,
    pub(crate) wait_for_plan: bool,
    pub(crate) rate: Option<Rate>,
    /// The domain that `rate` was set for, if any. The hosts under it share that rate.
    pub(crate) rate_domain: Option<HostKey>,
    pub(crate) account_rate: Option<Rate>,
    pub(crate) learn_rate: bool,
    pub(crate) wait_for_rate: bool,
    pub(crate) metered: bool,
    /// The caps over all accounts.
    pub(crate) caps: Caps,
    /// The caps of the one account that these values are for.
    pub(crate) own_caps: Caps,
    pub(crate) ledger: LedgerSetting,
    pub(crate) tariff: Tariff,
    pub(crate) escalate: bool,
    pub(crate) route: Option<String>,
    pub(crate) options: RequestOptions,
    pub(crate) ignore_params: Vec<ParamName>,
    pub(crate) max_age: Option<Duration>,
    pub(crate) keep_fresh: Option<Ratio>,
    pub(crate) offline: bool,
    pub(crate) cache_dir: Option<String>,
    pub(crate) cache_max_size: Option<Size>,
    pub(crate) budget: BudgetTuning,
    pub(crate) breaker: BreakerTuning,
    pub(crate) limits: Limits,
}

const fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

impl Tuning {
    pub(crate) fn of(preset: Preset, provider: Provider) -> Self {
        let base = Self::pay_per_success(provider);
        match preset {
            Preset::PayPerSuccess => base,
            Preset::Standard => base.standard(),
            Preset::Sdk => Self {
                checks: Checks::default(),
                reads_limit_headers: false,
                pause: false,
                learn_rate: false,
                keep_late: false,
                queue_timeout: None,
                start_slots: None,
                breaker: BreakerTuning { enabled: false, ..base.breaker.textbook() },
                ..base
            },
            Preset::Strict => {
                let base = base.standard();
                Self {
                    checks: Checks::default(),
                    keep_late: false,
                    learn_rate: false,
                    budget: BudgetTuning { refund: false, ..base.budget },
                    breaker: BreakerTuning { min_park: seconds(120), ..base.breaker.textbook() },
                    ..base
                }
            }
        }
    }

    pub(crate) fn has_a_cap(&self) -> bool {
        self.caps.are_set() || self.own_caps.are_set()
    }

    /// Whether a cap counts bytes, or money at a price for them.
    pub(crate) fn caps_bytes(&self, tariff: Tariff) -> bool {
        let counts_bytes =
            |caps: &Caps| caps.bytes.is_some() || caps.cost.and(tariff.per_gb).is_some();
        self.both_caps().into_iter().any(counts_bytes)
    }

    pub(crate) fn both_caps(&self) -> [&Caps; 2] {
        [&self.caps, &self.own_caps]
    }

    pub(crate) fn learns_a_rate(&self) -> bool {
        self.learn_rate && self.rate.is_none()
    }

    /// No call waits longer than this for a park.
    pub(crate) fn longest_park_wait(&self) -> Duration {
        self.time_limit.unwrap_or(self.breaker.wait)
    }

    fn standard(self) -> Self {
        use Method as M;
        Self {
            retries: 3,
            retry_methods: vec![M::GET, M::HEAD, M::PUT, M::DELETE, M::OPTIONS, M::TRACE],
            retry_uncertain: true,
            backoff: Backoff::new(seconds(1), seconds(60), Jitter::Full),
            retry_after: RetryAfter::Full,
            time_limit: Some(seconds(180)),
            start_slots: None,
            metered: true,
            budget: BudgetTuning { enabled: true, refund: true, ..self.budget },
            breaker: BreakerTuning {
                failure_rate: Ratio::percent(80),
                max_park: seconds(300),
                block_park: Some(seconds(120)),
                gap: Ratio::percent(100),
                ..self.breaker
            },
            ..self
        }
    }

    /// The `pay-per-success` preset. Any value not named here is off, empty or unlimited.
    fn pay_per_success(provider: Provider) -> Self {
        Self {
            retries: 2,
            retry_methods: vec![Method::GET, Method::POST, Method::PUT],
            checks: Checks { detect_blocks: true, ..Checks::default() },
            max_urls: Some(10_000),
            backoff: Backoff {
                floor: Duration::from_millis(250),
                ..Backoff::new(seconds(1), seconds(30), Jitter::Full)
            },
            retry_after: RetryAfter::Capped,
            reads_limit_headers: true,
            pause: true,
            time_limit: Some(seconds(90)),
            timeout: provider.timeout(),
            keep_late: provider.is_api(),
            queue_timeout: Some(seconds(600)),
            start_slots: Some(5),
            learn_rate: true,
            wait_for_rate: true,
            budget: BudgetTuning {
                enabled: false,
                ratio: Ratio::percent(10),
                reserve: 10,
                overall_reserve: 50,
                window: seconds(60),
                refund: false,
            },
            breaker: BreakerTuning {
                enabled: true,
                failure_rate: Ratio::percent(100),
                window: 20,
                min_park: seconds(1),
                max_park: seconds(60),
                block_park: None,
                gap: Ratio::EIGHTH,
                adaptive: true,
                wait: seconds(60),
                sample: Some(10),
            },
            limits: Limits {
                url: Size(16 << 10),
                body: Size(16 << 20),
                answer: Size(128 << 20),
                hosts: 100_000,
            },
            ..Self::default()
        }
    }
}
