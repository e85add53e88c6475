//! The last guard for text that repeats what a user or a server wrote.

use std::env;
use std::sync::LazyLock;

use retrywise::Provider;
pub(crate) use retrywise_core::secrets::BLANK;
use retrywise_core::secrets::Secrets;

static KEYS: LazyLock<Secrets> = LazyLock::new(|| {
    Provider::key_variables().into_iter().filter_map(|variable| env::var(variable).ok()).collect()
});

/// The text without the providers' keys, and without the secrets of any URL.
pub(crate) fn blank(text: &str) -> String {
    KEYS.blank(text)
}
