//! What makes two requests the same, so that their page is bought once.

use sha2::{Digest, Sha256};

use super::Request;

/// The same for two requests only if the answer to one is an answer to the other.
///
/// Jobs store it, so a change to how it is made would buy every stored page again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity(pub [u8; 16]);

impl Identity {
    /// Each part goes in with its length, so no two lists of parts read the same.
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update((part.len() as u64).to_le_bytes());
            hasher.update(part);
        }
        let hash = hasher.finalize();
        Self(std::array::from_fn(|at| hash[at]))
    }

    /// The same request under something else that shapes its answer, such as a key or a session.
    #[must_use]
    pub fn within(self, scope: &[u8]) -> Self {
        Self::of([&self.0, scope])
    }
}

impl Request {
    /// The same for requests with the same method, parameters, headers, body and URL as written.
    pub fn identity(&self) -> Identity {
        self.identity_with_url(self.url())
    }

    /// Its identity if it had this URL.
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
