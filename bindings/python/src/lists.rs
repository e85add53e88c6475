//! Look-ups in the lists that Python lacks: what is secret, and the Public Suffix List.

use pyo3::prelude::*;

#[pyfunction]
pub(crate) fn is_secret_header(name: &str) -> bool {
    retrywise_core::secrets::is_secret_header(name)
}

/// Whether a domain, such as `co.uk`, spans many sites.
#[pyfunction]
pub(crate) fn is_public_suffix(domain: &str) -> bool {
    public_suffix::DEFAULT_PROVIDER.is_effective_tld(domain)
}
