//! Where a provider reports a try's cost, for those who make up an answer.

use super::Provider;

impl Provider {
    /// The header in which an answer reports its cost in credits.
    #[doc(hidden)]
    pub fn cost_header(self) -> Option<&'static str> {
        self.0.headers.credits.first().copied()
    }
}
