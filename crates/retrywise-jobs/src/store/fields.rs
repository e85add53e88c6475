//! A row's fields as a column. A plain row has none, and stores NULL.

use retrywise_input::RowFields;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};

pub(super) struct FieldsColumn(pub(super) RowFields);

impl FieldsColumn {
    pub(super) fn json(fields: &RowFields) -> rusqlite::Result<Option<String>> {
        let json = (*fields != RowFields::default()).then(|| serde_json::to_string(fields));
        json.transpose().map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
    }
}

impl FromSql for FieldsColumn {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let parse = |json| serde_json::from_str(json).map_err(|_| FromSqlError::InvalidType);
        value.as_str_or_null()?.map_or(Ok(RowFields::default()), parse).map(Self)
    }
}
