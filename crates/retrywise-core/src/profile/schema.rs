//! The shape of a profile.

use std::time::Duration;

use crate::cost::Price;
use crate::request::Request;
use crate::verdict::{Charge, Fault, Fix, Signal};

pub(super) struct Profile {
    pub(super) name: &'static str,
    /// The default timeout for one try.
    pub(super) timeout: Duration,
    pub(super) api: Option<Api>,
    pub(super) headers: Headers,
    /// The first that applies gives the price. Each has a breaker of its own.
    pub(super) tiers: &'static [Tier],
    pub(super) conflicts: &'static [Conflict],
    /// The first that applies judges an answer.
    pub(super) rows: &'static [Row],
    /// Judges an answer that no row knows.
    pub(super) otherwise: Row,
    pub(super) passthrough: Option<Passthrough>,
    pub(super) extract: Option<Extract>,
}

pub(super) struct Api {
    pub(super) base_url: &'static str,
    pub(super) key_variable: &'static str,
    /// The query parameter that carries the key.
    pub(super) key_param: &'static str,
    pub(super) methods: &'static [&'static str],
    /// The parameter that makes the API pass our headers on to the target.
    pub(super) forward_headers: &'static str,
    pub(super) own_limit: Duration,
}

/// The names of the headers in which a provider reports on a try.
pub(super) struct Headers {
    pub(super) credits: Option<&'static str>,
    /// A cost in money. It cannot be turned into credits, but it tells free from charged.
    pub(super) money: Option<&'static str>,
    pub(super) slots_limit: Option<&'static str>,
    pub(super) slots_remaining: Option<&'static str>,
    pub(super) request_id: Option<&'static str>,
    pub(super) final_url: Option<&'static str>,
}

impl Headers {
    pub(super) const NONE: Self = Self {
        credits: None,
        money: None,
        slots_limit: None,
        slots_remaining: None,
        request_id: None,
        final_url: None,
    };
}

/// Something that a request asks for.
#[derive(Clone, Copy)]
pub(super) enum Asks {
    /// The parameter is given, and is not plainly false.
    On(&'static str),
    /// The parameter has this value.
    Is(&'static str, &'static str),
}

impl Asks {
    pub(super) fn holds(self, request: &Request) -> bool {
        match self {
            Self::On(name) => request.param(name).is_some_and(|value| {
                !["false", "0", ""].iter().any(|off| value.eq_ignore_ascii_case(off))
            }),
            Self::Is(name, wanted) => {
                request.param(name).is_some_and(|value| value.eq_ignore_ascii_case(wanted))
            }
        }
    }
}

pub(super) struct Tier {
    pub(super) when: &'static [Asks],
    pub(super) price: Price,
}

pub(super) const fn tier(when: &'static [Asks], least: u64, most: u64) -> Tier {
    Tier { when, price: Price { least, most } }
}

/// A combination of parameters that the provider is known to refuse.
pub(super) enum Conflict {
    /// Any of the first needs one of the second.
    Needs(&'static [Asks], &'static [Asks]),
    /// The first cannot go with any of the second.
    Excludes(Asks, &'static [Asks]),
}

/// The parameters under which a target's own status comes back as the API's.
pub(super) struct Passthrough {
    /// Passes every status through.
    pub(super) all: Asks,
    /// Lists statuses whose pages the user wants, and pays for.
    pub(super) wanted: Option<&'static str>,
    /// How the provider's error codes are written, with `#` for a digit. A target has codes too.
    pub(super) own_codes: &'static [&'static str],
    /// The provider's codes that only relay what the target said.
    pub(super) relaying_codes: &'static [&'static str],
    /// The status that those codes have when nothing was passed through.
    pub(super) own_status: u16,
}

pub(super) struct Extract {
    pub(super) param: &'static str,
    /// Unless one of these is asked for, `choose_tier` leaves the tier to the provider.
    pub(super) tier_chosen: &'static [Asks],
    pub(super) choose_tier: (&'static str, &'static str),
    pub(super) fallback: Fallback,
}

pub(super) struct Fallback {
    pub(super) from: Asks,
    pub(super) codes: &'static [&'static str],
    pub(super) remove: &'static [&'static str],
    pub(super) add: (&'static str, &'static str),
}

/// Something that is true of an answer.
pub(super) enum Test {
    Status(&'static [u16]),
    /// The status lies in this range, both ends included.
    Between(u16, u16),
    Code(&'static [&'static str]),
    /// The request was for structured extraction.
    Extracting,
}

/// One row of a provider's status table.
pub(super) struct Row {
    /// All of these must hold.
    pub(super) when: &'static [Test],
    pub(super) fix: Fix,
    pub(super) charge: Charge,
    pub(super) fault: Fault,
    pub(super) signal: Signal,
    pub(super) meaning: &'static str,
    pub(super) advice: Option<&'static str>,
}

pub(super) const fn success(when: &'static [Test]) -> Row {
    Row { fix: Fix::Success, ..permanent(when, Fault::Nobody, "success") }
}

pub(super) const fn transient(when: &'static [Test], fault: Fault, meaning: &'static str) -> Row {
    Row { fix: Fix::Transient, ..permanent(when, fault, meaning) }
}

pub(super) const fn permanent(when: &'static [Test], fault: Fault, meaning: &'static str) -> Row {
    let (fix, charge, signal) = (Fix::Permanent, Charge::No, Signal::None);
    Row { when, fix, charge, fault, signal, meaning, advice: None }
}

impl Row {
    pub(super) const fn charged(self) -> Self {
        Self { charge: Charge::Yes, ..self }
    }

    pub(super) const fn maybe_charged(self) -> Self {
        Self { charge: Charge::Maybe, ..self }
    }

    pub(super) const fn signal(self, signal: Signal) -> Self {
        Self { signal, ..self }
    }

    pub(super) const fn advise(self, advice: &'static str) -> Self {
        Self { advice: Some(advice), ..self }
    }
}
