//! What a call's fetch, run or caller has chosen for it. The call and the gate both read this.

use std::time::Duration;

use super::Patience;

/// What a caller may choose for one call, besides its policy.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Options {
    pub(crate) retries: u32,
    /// It waits this long for a park or a pause, and has no queue timeout.
    pub(crate) patience: Option<Patience>,
    /// The caller comes back to the request by itself, and has others to send meanwhile.
    pub(crate) requeues: bool,
    /// An earlier call sent this request, and may have paid for the bytes.
    pub(crate) repeats: bool,
    /// The caller stays for a try that passes its timeout.
    pub(crate) keeps_late: bool,
    /// Its fetch has another route to take, or another account where this one's has failed.
    pub(crate) yields: bool,
    /// Its fetch climbs from a route that gives pages, so the trouble is this URL's own. The
    /// host's breaker neither holds it back nor counts it.
    pub(crate) is_its_own_trouble: bool,
    /// Its fetch has had a free block on the route before, and that has stood.
    pub(crate) is_blocked: bool,
    /// Only the cache may answer it.
    pub(crate) is_offline: bool,
    /// It tests a host that has given a streak of bad pages.
    pub(crate) is_a_spot_check: bool,
    /// Its fetch climbs from a bad page even if that kind has stopped climbing.
    pub(crate) insists: bool,
    /// The least time between two tries that its host's robots.txt asks for.
    pub(crate) crawl_delay: Option<Duration>,
    /// No redirect may take it to another site.
    pub(crate) stays_on_its_site: bool,
    /// What an earlier try has shown its page to take at least.
    pub(crate) needs_bytes: u64,
}
