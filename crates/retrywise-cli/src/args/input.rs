//! Where a job's requests come from, and how to read them.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use retrywise_core::secrets::{BLANK, blank_url};
use retrywise_input::{Delimiter, Format, Options, Source};

use crate::job::command::Secret;

#[derive(clap::Args)]
#[command(next_help_heading = "Input")]
pub(crate) struct InputArgs {
    /// Lists of URLs, or CSV, TSV, xlsx, JSON or sitemap files, perhaps gzipped; - reads stdin
    #[arg(value_name = "INPUT", help_heading = None)]
    inputs: Vec<PathBuf>,

    /// Fetch the pages listed in this sitemap, index, feed or robots.txt. May be repeated
    #[arg(long, value_name = "URL")]
    sitemap: Vec<String>,

    /// The input's format: list, csv, tsv, xlsx, jsonl, json or sitemap [default: detected]
    #[arg(long)]
    format: Option<Format>,

    /// The character between a table's cells, such as ';' or tab [default: detected]
    #[arg(long, value_name = "CHAR")]
    delimiter: Option<Delimiter>,

    /// The column of URLs: a name, a number or a letter
    #[arg(long, value_name = "COLUMN")]
    url_column: Option<String>,

    /// The column of your own ids, which are copied to results.jsonl
    #[arg(long, value_name = "COLUMN")]
    id_column: Option<String>,

    /// Send these columns or fields as parameters of their row, such as js_render,wait
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    param_columns: Vec<String>,

    /// The longest line that the input may have [default: 1MiB]
    #[arg(long, value_name = "SIZE", value_parser = retrywise_core::parse_size)]
    max_line: Option<u64>,
}

impl InputArgs {
    pub(crate) fn sources(&self) -> Result<Vec<Source>> {
        let is_a_url = |input: &PathBuf| input.to_string_lossy().contains("://") && !input.exists();
        ensure!(
            !self.inputs.iter().any(is_a_url),
            "run takes a file of URLs; for one URL, use `retrywise fetch`, and for a sitemap, \
             --sitemap URL"
        );
        let sitemaps = self.sitemap.iter().cloned().map(Source::Sitemap);
        Ok(self.inputs.iter().map(Source::from_arg).chain(sitemaps).collect())
    }

    /// The sitemaps' URLs that hold a login or a token.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = Secret<'_>> {
        let has_secrets = |url: &&String| url.contains(BLANK) || blank_url(url) != **url;
        self.sitemap.iter().filter(has_secrets).map(|url| Secret::url(url))
    }

    pub(crate) fn options(&self) -> Options {
        let max_line = self.max_line.map(|bytes| usize::try_from(bytes).unwrap_or(usize::MAX));
        let names = self.param_columns.iter().map(|name| name.trim());
        Options {
            format: self.format,
            delimiter: self.delimiter,
            url_column: self.url_column.clone(),
            id_column: self.id_column.clone(),
            param_columns: names.filter(|name| !name.is_empty()).map(Into::into).collect(),
            max_line_bytes: max_line.unwrap_or(Options::default().max_line_bytes),
            ..Options::default()
        }
    }
}
