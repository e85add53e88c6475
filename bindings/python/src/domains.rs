//! The Public Suffix List, which Python's cookie jars lack.

use public_suffix::DEFAULT_PROVIDER;
use pyo3::prelude::*;

/// Whether a domain, such as `co.uk`, spans many sites.
#[pyfunction]
pub(crate) fn is_public_suffix(domain: &str) -> bool {
    DEFAULT_PROVIDER.is_effective_tld(domain)
}
