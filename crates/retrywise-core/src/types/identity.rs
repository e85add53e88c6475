//! What makes two requests the same, so that their page is bought once.

use sha2::{Digest, Sha256};

use super::Request;

/// A hash that is equal for two requests only if the answer to one also answers the other.
///
/// Jobs store it, so a change to how it is made would buy every stored page again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity(pub [u8; 16]);

impl Identity {
    /// Hashes a list of parts. Each part is prefixed with its length, so different lists cannot
    /// collide.
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update((part.len() as u64).to_le_bytes());
            hasher.update(part);
        }
        let hash = hasher.finalize();
        Self(std::array::from_fn(|at| hash[at]))
    }

    /// Narrows the identity by something else that shapes the answer, such as a key or a session.
    #[must_use]
    pub fn within(self, scope: &[u8]) -> Self {
        Self::of([&self.0, scope])
    }
}

impl Request {
    /// A hash of the method, the parameters, the headers, the body and the URL as written.
    pub fn identity(&self) -> Identity {
        self.identity_with_url(self.url())
    }

    /// The identity that the request would have with this URL.
    pub fn identity_with_url(&self, url: &str) -> Identity {
        let mut headers: Vec<_> = self.headers().iter().collect();
        headers.sort_by_key(|(name, _)| name.as_str());
        let headers = headers.iter().flat_map(|(name, value)| [name.as_ref(), value.as_bytes()]);
        let params =
            self.params().iter().flat_map(|(name, value)| [name.as_bytes(), value.as_bytes()]);
        let count = (self.params().len() as u64).to_le_bytes();
        let head = [self.method().as_str().as_bytes(), url.as_bytes(), self.body(), &count];
        Identity::of(head.into_iter().chain(params).chain(headers))
    }
}
