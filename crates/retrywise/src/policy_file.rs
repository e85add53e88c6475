//! Reads policy and provider files from disk, which the core never touches.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{self, Path};

use retrywise_core::{Policy, Provider};

use crate::error::Error;

/// Reads a policy file, the same one that `retrywise --policy` takes. An error names the file.
/// The provider files that its accounts name are read too, from its own folder on.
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
    let folder = path::absolute(path).map_err(|error| refuse(&error))?.with_file_name("");
    Policy::from_bytes(&bytes)
        .and_then(|policy| policy.with_provider_files(&folder, |path| File::open(path)))
        .map_err(|error| refuse(&error))
}

/// Reads a provider file, the same one that `retrywise --provider` takes. An error names the file.
///
/// ```no_run
/// let client = retrywise::Client::builder(retrywise::load_provider("oxylabs.toml")?).build()?;
/// # Ok::<(), retrywise::Error>(())
/// ```
pub fn load_provider(path: impl AsRef<Path>) -> Result<Provider, Error> {
    let provider = Provider::read(path.as_ref(), |path| File::open(path));
    provider.map_err(|error| Error::Setup(error.to_string()))
}
