//! The core's step machine as a Python extension. It does no I/O and never waits: `_gate.py` does
//! the waiting, and Python's own HTTP libraries do the sending.

mod gate;
mod policy;
mod ticket;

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

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<policy::Policy>()?;
    module.add_class::<gate::Gate>()?;
    module.add_class::<ticket::Ticket>()
}
