//! JSON Lines, which has every value exactly.

use std::io::Write;

use serde::Serializer as _;
use serde_json::Serializer;

use super::{Output, Table};
use crate::error::Error;

pub(super) fn write(table: &dyn Table, to: &mut Output<'_>) -> Result<u64, Error> {
    let header = table.header();
    table.each_row(&mut |cells| {
        Serializer::new(&mut *to).collect_map(header.iter().zip(cells))?;
        to.write_all(b"\n")
    })
}
