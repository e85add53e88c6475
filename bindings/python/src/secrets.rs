//! The core's list of what is secret.

use pyo3::prelude::*;
use retrywise_core::secrets;

#[pyfunction]
pub(crate) fn is_secret_header(name: &str) -> bool {
    secrets::is_secret_header(name)
}
