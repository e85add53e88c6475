//! The hosts that have settings of their own, and which of them cover a request's host.

use std::cmp::Reverse;

/// Each host name once, the longest first. A name's index here is its scope.
#[derive(Debug)]
pub(super) struct HostNames(Vec<String>);

impl HostNames {
    pub(super) fn new<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        let mut names: Vec<_> = names.collect();
        names.sort_unstable_by_key(|name| order(name));
        names.dedup();
        Self(names.into_iter().map(str::to_owned).collect())
    }

    pub(super) fn all(&self) -> &[String] {
        &self.0
    }

    pub(super) fn position(&self, name: &str) -> Option<usize> {
        self.0.binary_search_by_key(&order(name), |known| order(known)).ok()
    }

    /// The scopes of the names that match `host` or a parent domain, with or without its port. The
    /// lowest scope is the most specific.
    pub(super) fn covering(&self, host: &str) -> impl Iterator<Item = usize> {
        let forms = [Some(host), host.rsplit_once(':').map(|(name, _port)| name)];
        // Most policies name no host, and this runs for every call.
        let forms = forms.into_iter().flatten().filter(|_| !self.0.is_empty());
        let domains = forms.flat_map(|name| {
            std::iter::successors(Some(name), |name| name.split_once('.').map(|(_, parent)| parent))
        });
        domains.filter_map(|domain| self.position(domain))
    }
}

fn order(name: &str) -> (Reverse<usize>, &str) {
    (Reverse(name.len()), name)
}
