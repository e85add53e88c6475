//! Reads a policy file from disk, which the core never touches.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use retrywise_core::Policy;

use crate::error::Error;

/// Reads a policy file, the same one that `retrywise --policy` takes. An error names the file.
///
/// ```no_run
/// let policy = retrywise::load_policy("policy.toml")?;
/// # Ok::<(), retrywise::Error>(())
/// ```
pub fn load_policy(path: impl AsRef<Path>) -> Result<Policy, Error> {
    let path = path.as_ref();
    let refuse = |why: &dyn Display| Error::Setup(format!("policy file {}: {why}", path.display()));
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(Policy::MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| refuse(&error))?;
    Policy::from_bytes(&bytes).map_err(|error| refuse(&error))
}
