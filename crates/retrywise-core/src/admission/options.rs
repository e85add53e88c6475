//! What a call's fetch, run or caller has chosen for it. The call and the gate both read this.

use std::time::Duration;

use super::Patience;

/// What a caller may choose for one call, besides its policy.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CallOptions {
    pub(crate) retries: u32,
    /// How long the call waits for a park or a pause. If this is set, there is no queue timeout.
    pub(crate) patience: Option<Patience>,
    /// A scheduler will requeue the request if the call gives up, and has other requests to send
    /// meanwhile.
    pub(crate) requeues: bool,
    /// An earlier call sent this request, and may have paid for the bytes.
    pub(crate) repeats: bool,
    /// The caller keeps waiting for a try that passes its timeout, since the page may be paid for.
    pub(crate) keeps_late: bool,
    /// The fetch has another route to take, or another account if this account has failed.
    pub(crate) has_another_route: bool,
    /// The fetch is climbing from a route that works for the host's other pages, so the URL is to
    /// blame. The host's breaker neither holds the call back nor counts its failures.
    pub(crate) url_is_to_blame: bool,
    /// The fetch got a free block on its previous route, and that block proved real.
    pub(crate) is_blocked: bool,
    /// Only the cache may answer the call.
    pub(crate) is_offline: bool,
    /// The call tests a host that has given a streak of bad pages.
    pub(crate) is_a_spot_check: bool,
    /// The fetch climbs from a bad page even if climbing has not helped that kind of page.
    pub(crate) forces_climb: bool,
    /// The least time between two tries that the host's robots.txt asks for.
    pub(crate) crawl_delay: Option<Duration>,
    /// No redirect may lead to another site.
    pub(crate) stays_on_its_site: bool,
    /// The least size of the page, as shown by an earlier try that was cut off.
    pub(crate) needs_bytes: u64,
}
