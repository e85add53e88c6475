//! What the user can say about the input.

use std::str::FromStr;

use retrywise_core::Provider;

/// What the user said about the input.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Options {
    /// Without one, the content decides.
    pub format: Option<Format>,
    /// With one, text that is neither JSON nor a sitemap is a table.
    pub delimiter: Option<Delimiter>,
    /// The column of URLs, by name, number (from 1) or letter; in JSON, the field.
    pub url_column: Option<String>,
    /// The column of ids, named in the same way.
    pub id_column: Option<String>,
    /// The names of the columns, or fields, that are parameters of their row.
    pub param_columns: Vec<String>,
    /// Whose parameters those are. A job sets it to its own.
    pub provider: Provider,
    /// A longer line of text is a bad line. A longer row of a sheet, or item of an array, is an
    /// error.
    pub max_line_bytes: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            format: None,
            delimiter: None,
            url_column: None,
            id_column: None,
            param_columns: Vec::new(),
            provider: Provider::DIRECT,
            max_line_bytes: 1 << 20,
        }
    }
}

/// A format of input.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// A URL on each line.
    List,
    /// A table, with any of the usual delimiters.
    Csv,
    /// A table with tabs.
    Tsv,
    /// A workbook.
    Xlsx,
    /// A JSON object on each line.
    Jsonl,
    /// A JSON array.
    Json,
    /// A sitemap or a sitemap index.
    Sitemap,
}

impl FromStr for Format {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "list" | "txt" => Self::List,
            "csv" => Self::Csv,
            "tsv" => Self::Tsv,
            "xlsx" => Self::Xlsx,
            "jsonl" | "ndjson" => Self::Jsonl,
            "json" => Self::Json,
            "sitemap" | "xml" => Self::Sitemap,
            _ => return Err("the formats are list, csv, tsv, xlsx, jsonl, json and sitemap"),
        })
    }
}

/// The character between a table's cells.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Delimiter(pub(super) char);

impl FromStr for Delimiter {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let character = if matches!(text, "tab" | r"\t") { Some('\t') } else { text.parse().ok() };
        character.filter(|c: &char| !c.is_alphanumeric() && !"\"\r\n".contains(*c)).map(Self).ok_or(
            "give one character that is not a letter, a digit or a quote, such as ';' or tab",
        )
    }
}
