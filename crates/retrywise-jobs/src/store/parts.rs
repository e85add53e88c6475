//! A row's parts as a column. A plain row has none, and stores NULL.

use retrywise_input::RowParts;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};

pub(super) struct PartsColumn(pub(super) RowParts);

impl PartsColumn {
    pub(super) fn json(parts: &RowParts) -> rusqlite::Result<Option<String>> {
        let json = (*parts != RowParts::default()).then(|| serde_json::to_string(parts));
        json.transpose().map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
    }
}

impl FromSql for PartsColumn {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let parse = |json| serde_json::from_str(json).map_err(|_| FromSqlError::InvalidType);
        value.as_str_or_null()?.map_or(Ok(RowParts::default()), parse).map(Self)
    }
}
