//! The core's engine as a Python extension. For a client, `_executor.py` does the waiting and
//! Python's own HTTP libraries do the sending. A job and the command do both here.

mod engine;
mod fetch;
mod frontier;
mod job;
mod lists;
mod orphans;
mod policy;
mod schedule;

use std::ffi::OsString;
use std::fmt::Display;

use pyo3::prelude::*;

pyo3::import_exception!(retrywise._errors, PolicyError);
pyo3::import_exception!(retrywise._errors, InvalidRequest);

fn bad_policy(error: impl Display) -> PyErr {
    PolicyError::new_err(error.to_string())
}

fn bad_request(error: impl Display) -> PyErr {
    InvalidRequest::new_err(error.to_string())
}

/// Runs the `retrywise` command, and gives its exit code.
#[pyfunction]
fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| retrywise_binding::command(arguments))
}

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("MAX_POLICY_BYTES", retrywise_core::Policy::MAX_FILE_BYTES)?;
    module.add_function(wrap_pyfunction!(lists::is_secret_header, module)?)?;
    module.add_function(wrap_pyfunction!(lists::is_public_suffix, module)?)?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_class::<job::Job>()?;
    module.add_class::<job::Run>()?;
    module.add_class::<job::Work>()?;
    module.add_class::<policy::Policy>()?;
    module.add_class::<engine::Engine>()?;
    module.add_class::<fetch::Fetch>()?;
    module.add_class::<frontier::Frontier>()?;
    module.add_class::<schedule::Schedule>()?;
    module.add_class::<orphans::Orphans>()
}
