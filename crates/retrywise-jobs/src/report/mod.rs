//! A job as one HTML page, which runs no script and loads nothing.
//!
//! The templates escape all that they are given. Only the style sheet is exempt.

mod address;
mod bill;
mod causes;
mod nights;
mod plot;
mod routes;
mod timeline;

use std::path::Path;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use retrywise_core::Tariff;

use self::timeline::{Timeline, Zooms};
use crate::error::Error;
use crate::folder::Folder;
use crate::store::report::{self as query, BillUnit, Example};
use crate::store::{self, HostTally, Night, Status};

const HOSTS: u32 = 50;
const NIGHTS: u32 = 400;
const CAUSES: usize = 20;
const EXAMPLES_OF_A_CAUSE: usize = 3;
const INVALID_LINES: u32 = 5;
const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";

/// How the caller words things, so that the page and the terminal agree.
pub trait Wording {
    /// A count.
    fn number(&self, number: u64) -> String;
    /// A size, with its unit.
    fn bytes(&self, bytes: u64) -> String;
    /// What some fetches cost.
    fn price(&self, amount: f64, unit: store::Unit) -> String;
    /// The share of the rows that are to be right.
    fn target(&self, target: f64) -> String;
    /// The estimated share of the rows that are right.
    fn share(&self, share: f64) -> String;
    /// A user's or a server's text as one short line, without secrets.
    fn foreign(&self, text: &str) -> String;
    /// What can be done next, and the command that does it.
    fn next_steps(&self, status: &Status) -> Vec<(&'static str, String)>;
}

/// A snapshot of a job for the HTML report. Its size does not grow with the job.
pub struct Report {
    name: String,
    status: Status,
    unit: BillUnit,
    timeline: Timeline,
    /// The runs that bought something, the newest first.
    nights: Vec<Night>,
    hosts: Vec<HostTally>,
    host_count: u64,
    /// Example requests for each of the commonest causes in the status.
    examples: Vec<Vec<Example>>,
    invalid_lines: Vec<Example>,
}

impl Report {
    /// Reads the job in this folder, running or not, with any of these prices in place of its own.
    pub fn of(folder: &Path, prices: Tariff) -> Result<Self, Error> {
        let db = store::open_to_read(folder, prices)?;
        // One transaction, so that the parts agree while a run writes.
        let db = db.unchecked_transaction()?;
        let status = store::status(&db, folder, Folder::is_taken(folder))?;
        let is_direct = status.provider.as_deref() == Some("direct") && status.total.credits == 0;
        let unit = if is_direct { BillUnit::Bytes } else { BillUnit::Credits };
        let (hosts, host_count) = query::dearest_hosts(&db, unit, HOSTS)?;
        let mut zooms = Zooms::new();
        query::endings(&db, |at, state| zooms.add(at, state))?;
        let causes = &status.set_aside[..status.set_aside.len().min(CAUSES)];
        let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
        Ok(Self {
            name: folder.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            examples: query::examples(&db, causes, EXAMPLES_OF_A_CAUSE)?,
            invalid_lines: query::invalid_lines(&db, INVALID_LINES)?,
            timeline: zooms.finest(),
            nights: store::last_nights(&db, NIGHTS)?,
            status,
            unit,
            hosts,
            host_count,
        })
    }

    /// The job's status at that moment, without hosts.
    pub fn status(&self) -> &Status {
        &self.status
    }

    /// The whole page.
    pub fn html(&self, words: &dyn Wording) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                    meta http-equiv="x-dns-prefetch-control" content="off";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (words.foreign(&self.name)) " · retrywise report" }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    (self.heading(words))
                    main {
                        (bill::totals(self, words))
                        (nights::section(self, words))
                        (nights::curve(self, words))
                        (plot::section(self, words))
                        (causes::section(self, words))
                        (self.next_steps(words))
                        (routes::section(self, words))
                        (bill::by_host(self, words))
                    }
                }
            }
        };
        page.into_string() + "\n"
    }

    fn heading(&self, words: &dyn Wording) -> Markup {
        let Status { running, provider, total, .. } = &self.status;
        let standing = match (running, total.pending) {
            (true, _) => "Still running: this is a snapshot",
            (false, 0) => "Finished",
            (false, _) => "Stopped before its end",
        };
        html! {
            header {
                p.quiet { "retrywise report" }
                h1 { (words.foreign(&self.name)) }
                p.quiet {
                    (standing)
                    @if let Some(provider) = provider { " · " (words.foreign(provider)) }
                }
            }
        }
    }

    fn next_steps(&self, words: &dyn Wording) -> Markup {
        let steps = words.next_steps(&self.status);
        html! {
            @if !steps.is_empty() {
                section {
                    h2 { "What to run next" }
                    @for (purpose, command) in steps {
                        p { (purpose) ":" }
                        pre { (command) }
                    }
                }
            }
        }
    }
}

/// `1 try`, `1,200 tries`
fn count(words: &dyn Wording, count: u64, one: &str, many: &str) -> String {
    format!("{} {}", words.number(count), if count == 1 { one } else { many })
}
