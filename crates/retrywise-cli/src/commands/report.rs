//! `retrywise report`

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use retrywise_jobs::{Status, Unit, Wording};

use crate::args::PriceArgs;
use crate::exit::{Exit, OrExit, Result};
use crate::job::{self, fresh, summary};
use crate::output::{self, Output};
use crate::{console, secrets, show};

#[derive(clap::Args)]
pub(crate) struct Report {
    /// The job's folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Write the page to this file, or with - to stdout [default: DIR/report.html]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    prices: PriceArgs,
}

impl Report {
    pub(super) fn run(self) -> Result<Exit> {
        let report =
            retrywise_jobs::Report::of(&self.folder, self.prices.tariff()).map_err(job::failure)?;
        self.prices.check(report.status())?;
        let page = report.html(&self);
        let path = self.output.unwrap_or_else(|| self.folder.join("report.html"));
        if output::is_stdout(&path) {
            console::print(page)?;
            return Ok(Exit::Success);
        }
        output::check(&path, &self.folder)?;
        write(&path, page.as_bytes())
            .with_context(|| format!("cannot write {}; name another file with -o", path.display()))
            .or_exit(Exit::Failed)?;
        console::print_text(&format!("{}\n", path.display()))?;
        Ok(Exit::Success)
    }
}

impl Wording for Report {
    fn number(&self, number: u64) -> String {
        show::number(number)
    }

    fn bytes(&self, bytes: u64) -> String {
        show::bytes(bytes)
    }

    fn price(&self, amount: f64, unit: Unit) -> String {
        fresh::price(amount, unit)
    }

    fn target(&self, target: f64) -> String {
        fresh::percent(target)
    }

    fn share(&self, share: f64) -> String {
        fresh::percent_at_most(share)
    }

    fn foreign(&self, text: &str) -> String {
        show::foreign(&secrets::blank(text))
    }

    fn next_steps(&self, status: &Status) -> Vec<(&'static str, String)> {
        let steps = summary::next_steps(status).into_iter();
        steps.map(|(purpose, command)| (purpose, show::plain(&command))).collect()
    }
}

fn write(path: &Path, page: &[u8]) -> io::Result<()> {
    let mut output = Output::open(path)?;
    output.file().write_all(page)?;
    output.finish()
}
