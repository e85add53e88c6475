//! Where a request stands.

use std::fmt;

use retrywise_core::Ending;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use serde::{Serialize, Serializer};

/// Where a request stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// The page is on disk, whole.
    Done,
    /// It got an answer that the policy does not retry.
    Rejected,
    /// Its failures were transient, but passes or patience ran out.
    Exhausted,
    /// It was sent and may have been charged, and there is no page.
    Uncertain,
    /// The input line is not a usable request.
    Invalid,
    /// The run has not got to it.
    Pending,
}

impl State {
    /// The states that a user may ask to have sent again.
    pub const SET_ASIDE: [Self; 3] = [Self::Rejected, Self::Exhausted, Self::Uncertain];

    /// The stable name, in files and in the store.
    pub fn name(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Rejected => "rejected",
            Self::Exhausted => "exhausted",
            Self::Uncertain => "uncertain",
            Self::Invalid => "invalid",
            Self::Pending => "pending",
        }
    }
}

impl From<Ending> for State {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Done => Self::Done,
            Ending::Rejected => Self::Rejected,
            Ending::Uncertain => Self::Uncertain,
            Ending::Exhausted => Self::Exhausted,
            Ending::Pending => Self::Pending,
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Serialize for State {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl ToSql for State {
    fn to_sql(&self, assign: Assign<'_>) -> rusqlite::Result<()> {
        self.name().to_sql(assign)
    }
}

impl FromSql for State {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        use State::*;

        let name = value.as_str()?;
        let all = [Done, Rejected, Exhausted, Uncertain, Invalid, Pending];
        all.into_iter().find(|state| state.name() == name).ok_or(FromSqlError::InvalidType)
    }
}
