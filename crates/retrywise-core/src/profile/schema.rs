//! The shape of a profile.

use std::time::Duration;

use crate::cost::Price;
use crate::verdict::{Charge, Fault, Fix, Signal};

pub(super) struct Profile {
    pub(super) name: &'static str,
    /// The default timeout for one try.
    pub(super) timeout: Duration,
    pub(super) api: Option<Api>,
    pub(super) headers: Headers,
    /// The first that applies gives the price. Each has a breaker of its own.
    pub(super) tiers: &'static [Tier],
    /// Each that applies changes the tier's price, in this order.
    pub(super) adjustments: &'static [Adjustment],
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
    pub(super) key: Key,
    pub(super) methods: &'static [&'static str],
    pub(super) forwarding: Forwarding,
    pub(super) own_limit: Duration,
}

/// Where the key travels.
pub(super) enum Key {
    /// In this query parameter.
    Query(&'static str),
    /// As `Authorization: Bearer`. The API must forward only the headers that have a prefix.
    Bearer {
        /// The parameter in which the API would also take a key.
        instead_of: &'static str,
    },
}

/// How the user's headers reach the target.
pub(super) struct Forwarding {
    /// The parameter that makes the API pass them on.
    pub(super) param: &'static str,
    /// The other ways to ask for that. A user who chose one does not get `param` as well.
    pub(super) unless: &'static [Asks],
    /// What the API wants before each name, in lower case.
    pub(super) prefix: Option<&'static str>,
}

/// The names of the headers in which a provider reports on a try.
pub(super) struct Headers {
    /// Of several in one answer, the largest counts.
    pub(super) credits: &'static [&'static str],
    /// A cost in money. It cannot be turned into credits, but it tells free from charged.
    pub(super) money: Option<&'static str>,
    pub(super) slots_limit: Option<&'static str>,
    pub(super) slots_remaining: Option<&'static str>,
    pub(super) request_id: Option<&'static str>,
    pub(super) final_url: Option<&'static str>,
}

impl Headers {
    pub(super) const NONE: Self = Self {
        credits: &[],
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
    /// The parameter is on by default, and was not plainly turned off.
    NotOff(&'static str),
    /// The target is one of these sites in any country: `amazon` covers `www.amazon.co.uk`.
    Site(&'static [&'static str]),
    /// At least one of these.
    Any(&'static [Asks]),
}

pub(super) struct Tier {
    pub(super) when: &'static [Asks],
    pub(super) price: Price,
}

pub(super) const fn tier(when: &'static [Asks], least: u64, most: u64) -> Tier {
    Tier { when, price: Price { least, most } }
}

/// A change to a tier's price.
pub(super) enum Adjustment {
    /// It costs this much more.
    Adds(Asks, u64),
    /// It may cost this much more.
    MayAdd(Asks, u64),
    /// It has this price of its own, which at worst comes on top of the tier's.
    Costs(Asks, u64),
    /// If all of these hold, the provider charges no more than the parameter says.
    CappedBy(&'static str, &'static [Asks]),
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
    /// An answer that passes all the tests of any one of these is still the API's own.
    pub(super) own: &'static [&'static [Test]],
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
    /// The code is written like one of these, with `#` for a digit.
    CodeLike(&'static [&'static str]),
    HasHeader(&'static str),
    /// The header has one of these values.
    Header(&'static str, &'static [&'static str]),
    /// The body of an error holds this text.
    Body(&'static str),
    /// The answer reports a cost above zero.
    Billed,
    /// The answer reports no cost, not even zero.
    NoCost,
    Not(&'static Test),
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
