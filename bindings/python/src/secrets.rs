//! The core's list of what is secret.

use pyo3::prelude::*;
use retrywise_core::secrets;

#[pyfunction]
pub(crate) fn is_secret_header(name: &str) -> bool {
    secrets::is_secret_header(name)
}

/// Whether a parameter stays out of a file of requests to send again. A script says which page is
/// meant, and so cannot.
#[pyfunction]
pub(crate) fn is_left_out_of_files(name: &str) -> bool {
    secrets::is_secret_param(name) && !secrets::is_script(name)
}
