//! Why there is no page.

use std::fmt;

use retrywise_core::secrets::Secrets;
use retrywise_core::{EndpointError, PolicyError, Reason, Report, RequestError};

use crate::response::Answer;

/// Why there is no page. No variant holds a key, a password or a cookie.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The policy has a value that cannot be used.
    #[error(transparent)]
    Policy(#[from] PolicyError),
    /// The key is missing, or the base URL is not usable.
    #[error(transparent)]
    Endpoint(#[from] EndpointError),
    /// The client could not be set up.
    #[error("{0}")]
    Setup(String),
    /// The request was refused before anything was sent.
    #[error(transparent)]
    Request(#[from] RequestError),
    /// The call was made, and ended without success.
    #[error(transparent)]
    Failed(Box<Failed>),
}

impl Error {
    /// Why the call ended, if it was made.
    pub fn reason(&self) -> Option<Reason> {
        self.report().map(Report::reason)
    }

    /// The call's tries and their cost, if it was made.
    pub fn report(&self) -> Option<&Report> {
        self.failed().map(Failed::report)
    }

    /// The last whole answer, if any came.
    pub fn answer(&self) -> Option<&Answer> {
        self.failed()?.answer()
    }

    fn failed(&self) -> Option<&Failed> {
        if let Self::Failed(failed) = self { Some(failed) } else { None }
    }
}

impl From<Failed> for Error {
    fn from(failed: Failed) -> Self {
        Self::Failed(Box::new(failed))
    }
}

/// A call that ended without success. It displays as what happened, whether it was charged, and
/// what to do next.
#[derive(Debug)]
pub struct Failed {
    pub(crate) report: Report,
    pub(crate) answer: Option<Answer>,
    pub(crate) detail: Option<String>,
    pub(crate) secrets: Secrets,
}

impl Failed {
    /// The tries, their cost, and why they ended.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// The last whole answer, if any came.
    pub fn answer(&self) -> Option<&Answer> {
        self.answer.as_ref()
    }

    /// The transport's own words, if the last try brought no whole answer.
    pub fn detail(&self) -> Option<&str> {
        self.detail.as_deref()
    }

    /// The request's secrets, which its answer may repeat. Whatever shows that must blank them.
    #[doc(hidden)]
    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }
}

impl fmt::Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.report)?;
        self.detail().map_or(Ok(()), |detail| write!(f, " [{detail}]"))
    }
}

impl std::error::Error for Failed {}
