//! Where a request stands.

use retrywise_core::Ending;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};

/// Where a request stands.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    serde::Serialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    /// The page is on disk, whole.
    Done,
    /// The request got an answer that the policy does not retry.
    Rejected,
    /// The failures were transient, but the run used up its passes or stopped waiting for the host.
    Exhausted,
    /// A try was sent and may have been charged, and there is no page.
    Uncertain,
    /// The input line is not a usable request.
    Invalid,
    /// No run has finished the request yet.
    Pending,
}

impl State {
    /// The states that a user may ask to have sent again.
    pub const SET_ASIDE: [Self; 3] = [Self::Rejected, Self::Exhausted, Self::Uncertain];

    /// The stable name, in files and in the store.
    pub fn name(self) -> &'static str {
        self.into()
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

impl ToSql for State {
    fn to_sql(&self, assign: Assign<'_>) -> rusqlite::Result<()> {
        self.name().to_sql(assign)
    }
}

impl FromSql for State {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_str()?.parse().map_err(FromSqlError::other)
    }
}
