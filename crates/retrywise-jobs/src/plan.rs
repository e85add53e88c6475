//! What a job is to fetch, and how.

use std::str::FromStr;
use std::time::Duration;

use retrywise_core::{Identity, Request, RequestError, Rules};
use retrywise_input::{Options, Parts, Source};

/// What a job is to fetch, and how. The default plan fetches whatever is pending in the folder.
#[derive(Clone)]
pub struct Plan {
    /// The inputs. If there are any, only what they name is bought.
    pub sources: Vec<Source>,
    /// How to read the inputs.
    pub input: Options,
    /// The method, parameters, headers and body of every request, unless its row overrides them.
    pub defaults: Parts,
    /// This machine's share of the input.
    pub shard: Shard,
    /// How many fetches a request may get while its failures are free. The default is 6, or 1 with
    /// no retries.
    pub passes: Option<u32>,
    /// How long to wait for a host that is parked or paused. The default is 5 minutes.
    pub patience: Option<Duration>,
    /// Whether an extraction that is refused falls back to the provider's simpler one.
    pub fall_back: bool,
    /// Failed requests with any of these states, reasons, codes or statuses are sent again. The
    /// word `lost` selects the requests whose page files are gone.
    pub resend: Vec<String>,
    /// Whether a missing page is an answer, and so no failure.
    pub missing_ok: bool,
    /// Whether to continue although the store has lost its record of some tries.
    pub accept_loss: bool,
    /// The command that resumes the job, without its secrets, for `status` to repeat.
    pub command: Option<String>,
}

impl Default for Plan {
    fn default() -> Self {
        Self {
            sources: Vec::new(),
            input: Options::default(),
            defaults: Parts::default(),
            shard: Shard::default(),
            passes: None,
            patience: None,
            fall_back: true,
            resend: Vec::new(),
            missing_ok: false,
            accept_loss: false,
            command: None,
        }
    }
}

impl Plan {
    /// All of this input, as plain GETs.
    pub fn new(source: Source) -> Self {
        Self { sources: vec![source], ..Self::default() }
    }

    /// Fails if the plan asks for a format that the policy's selectors or fields cannot read. This
    /// refuses the job once, instead of refusing each of its rows.
    pub fn check(&self, rules: &Rules) -> Result<(), RequestError> {
        let mut request = Request::get("https://example.com/")?;
        self.defaults.params.iter().for_each(|(name, value)| request.set_param(name, value));
        match rules.as_sent(request) {
            Err(why @ (RequestError::NotHtml { .. } | RequestError::UnreadableField { .. })) => {
                Err(why)
            }
            _ => Ok(()),
        }
    }
}

/// One of several stable shares of an input. A row's URL and its own body decide its share, so
/// machines agree on it even if each has its own cookie or country.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    number: u32,
    count: u32,
}

impl Shard {
    /// Whether this shard has the row that these parts identify. The hash is part of the job
    /// format.
    pub(crate) fn owns(self, parts: &[&[u8]]) -> bool {
        let share =
            || u128::from_le_bytes(Identity::of(parts.iter().copied()).0) % u128::from(self.count);
        self.count == 1 || share() == u128::from(self.number - 1)
    }
}

impl Default for Shard {
    fn default() -> Self {
        Self { number: 1, count: 1 }
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once('/');
        parts
            .and_then(|(number, count)| {
                Some(Self { number: number.parse().ok()?, count: count.parse().ok()? })
            })
            .filter(|shard| (1..=shard.count).contains(&shard.number))
            .ok_or("write it as I/N, with I from 1 to N, such as 2/3")
    }
}
