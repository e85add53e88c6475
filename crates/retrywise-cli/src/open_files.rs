//! The limit on open files, which sockets count against.

/// The usual soft limit of 1,024 is too low for a gateway's callers, or for the idle connections
/// of a run over many hosts. If it cannot be raised, an error says so when the sockets run out.
#[cfg(unix)]
pub(crate) fn raise_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    /// macOS refuses more, even where the hard limit is unlimited.
    const MODEST: u64 = 10_240;
    let limit = getrlimit(Resource::Nofile);
    let raise = |current| setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    let _ = raise(limit.maximum).or_else(|_| raise(limit.current.map(|now| now.max(MODEST))));
}

#[cfg(not(unix))]
pub(crate) fn raise_limit() {}
