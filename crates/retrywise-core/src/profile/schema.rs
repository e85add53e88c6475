//! The shape of a profile.

use std::time::Duration;

use crate::types::{Charge, Fault, Fix, Price, Signal};

pub(crate) struct Profile {
    pub(crate) name: &'static str,
    /// The default timeout for one try.
    pub(crate) timeout: Duration,
    pub(crate) api: Option<Api>,
    pub(crate) headers: Headers,
    /// The first that applies gives the price. Each has a breaker of its own.
    pub(crate) tiers: &'static [Tier],
    /// Each that applies changes the tier's price, in this order.
    pub(crate) adjustments: &'static [Adjustment],
    pub(crate) conflicts: &'static [Conflict],
    /// The first that applies judges an answer.
    pub(crate) rows: &'static [Row],
    /// Judges an answer that no row knows.
    pub(crate) otherwise: Row,
    pub(crate) passthrough: Option<Passthrough>,
    pub(crate) extract: Option<Extract>,
}

pub(crate) struct Api {
    pub(crate) base_url: &'static str,
    pub(crate) key_variable: &'static str,
    pub(crate) key: Key,
    pub(crate) params: ParamSyntax,
    pub(crate) vocabulary: Vocabulary,
    pub(crate) methods: &'static [&'static str],
    pub(crate) forwarding: Forwarding,
    pub(crate) own_limit: Duration,
}

/// Where the key travels.
pub(crate) enum Key {
    /// In this query parameter.
    Query(&'static str),
    /// As `Authorization: Bearer`. The API must forward only the headers that have a prefix.
    Bearer {
        /// The parameter in which the API would also take a key.
        instead_of: &'static str,
    },
}

/// A provider's parameters for the neutral options.
pub(crate) struct Vocabulary {
    /// In the order of the neutral options: `js_render`, `premium_proxy`, `proxy_country`, `wait`
    /// and `wait_for`. None for one that it lacks.
    pub(crate) names: [Option<&'static str>; 5],
    /// It uses a browser unless it is told not to.
    pub(crate) renders_by_default: bool,
}

/// How an API reads its parameters.
#[derive(Clone, Copy)]
pub(crate) struct ParamSyntax {
    pub(crate) ignores_case: bool,
    /// A header whose name has this before a parameter's gives that parameter.
    pub(crate) header_prefix: Option<&'static str>,
}

impl ParamSyntax {
    /// In the query alone, by their exact names.
    pub(crate) const QUERY: Self = Self { ignores_case: false, header_prefix: None };
}

/// How the user's headers reach the target.
pub(crate) struct Forwarding {
    /// The parameter that makes the API pass them on.
    pub(crate) param: &'static str,
    /// The other ways to ask for that. A user who chose one does not get `param` as well.
    pub(crate) unless: &'static [RequestMatcher],
    /// What the API wants before each name, in lower case.
    pub(crate) prefix: Option<&'static str>,
}

/// The names of the headers in which a provider reports on a try.
pub(crate) struct Headers {
    /// Of several in one answer, the largest counts.
    pub(crate) credits: &'static [&'static str],
    /// A cost in money. It cannot be turned into credits, but it tells free from charged.
    pub(crate) money: Option<&'static str>,
    pub(crate) slots_limit: Option<&'static str>,
    pub(crate) slots_remaining: Option<&'static str>,
    pub(crate) request_id: Option<&'static str>,
    pub(crate) final_url: Option<&'static str>,
}

impl Headers {
    pub(crate) const NONE: Self = Self {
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
pub(crate) enum RequestMatcher {
    /// The parameter is given, and is not plainly false.
    On(&'static str),
    /// The parameter has this value.
    Is(&'static str, &'static str),
    /// The parameter is on by default, and was not plainly turned off.
    NotOff(&'static str),
    /// The request has this method.
    Method(&'static str),
    /// The target is one of these sites in any country: `amazon` covers `www.amazon.co.uk`.
    Site(&'static [&'static str]),
    /// At least one of these.
    Any(&'static [RequestMatcher]),
}

pub(crate) struct Tier {
    pub(crate) when: &'static [RequestMatcher],
    pub(crate) price: Price,
}

pub(crate) const fn tier(when: &'static [RequestMatcher], least: u64, most: u64) -> Tier {
    Tier { when, price: Price { least, most } }
}

/// A change to a tier's price.
pub(crate) enum Adjustment {
    /// It costs this much more.
    Adds(RequestMatcher, u64),
    /// It may cost this much more.
    MayAdd(RequestMatcher, u64),
    /// It may cost this much in all.
    MayCost(RequestMatcher, u64),
    /// It has this price of its own, which at worst comes on top of the tier's.
    Costs(RequestMatcher, u64),
    /// If all of these hold, the provider charges no more than the parameter says.
    CappedBy(&'static str, &'static [RequestMatcher]),
}

/// A combination of parameters that the provider refuses, or bills without honouring.
pub(crate) enum Conflict {
    /// Any of the first needs one of the second.
    Needs(&'static [RequestMatcher], &'static [RequestMatcher]),
    /// The first cannot go with any of the second.
    Excludes(RequestMatcher, &'static [RequestMatcher]),
}

/// The parameters under which a target's own status comes back as the API's.
pub(crate) struct Passthrough {
    /// Passes every status through.
    pub(crate) all: RequestMatcher,
    /// Lists statuses whose pages the user wants, and pays for.
    pub(crate) wanted: Option<&'static str>,
    /// An answer that passes all the tests of any one of these is still the API's own.
    pub(crate) own: &'static [&'static [Test]],
}

pub(crate) struct Extract {
    pub(crate) param: &'static str,
    /// Unless one of these is asked for, `choose_tier` leaves the tier to the provider.
    pub(crate) tier_chosen: &'static [RequestMatcher],
    pub(crate) choose_tier: (&'static str, &'static str),
    pub(crate) fallback: Fallback,
}

pub(crate) struct Fallback {
    pub(crate) from: RequestMatcher,
    pub(crate) codes: &'static [&'static str],
    pub(crate) remove: &'static [&'static str],
    pub(crate) add: (&'static str, &'static str),
}

/// Something that is true of an answer.
pub(crate) enum Test {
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
pub(crate) struct Row {
    /// All of these must hold.
    pub(crate) when: &'static [Test],
    pub(crate) fix: Fix,
    pub(crate) charge: Charge,
    pub(crate) fault: Fault,
    pub(crate) signal: Signal,
    pub(crate) meaning: &'static str,
    pub(crate) advice: Option<&'static str>,
}

pub(crate) const fn success(when: &'static [Test]) -> Row {
    Row { fix: Fix::Success, ..permanent(when, Fault::Nobody, "success") }
}

pub(crate) const fn transient(when: &'static [Test], fault: Fault, meaning: &'static str) -> Row {
    Row { fix: Fix::Transient, ..permanent(when, fault, meaning) }
}

pub(crate) const fn permanent(when: &'static [Test], fault: Fault, meaning: &'static str) -> Row {
    let (fix, charge, signal) = (Fix::Permanent, Charge::No, Signal::None);
    Row { when, fix, charge, fault, signal, meaning, advice: None }
}

impl Row {
    pub(crate) const fn charged(self) -> Self {
        Self { charge: Charge::Yes, ..self }
    }

    pub(crate) const fn maybe_charged(self) -> Self {
        Self { charge: Charge::Maybe, ..self }
    }

    pub(crate) const fn signal(self, signal: Signal) -> Self {
        Self { signal, ..self }
    }

    pub(crate) const fn advise(self, advice: &'static str) -> Self {
        Self { advice: Some(advice), ..self }
    }
}
