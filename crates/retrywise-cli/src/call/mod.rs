//! One call from the command line: what `fetch` and `extract` share.

mod destination;
mod json;
mod narrate;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::anyhow;
use retrywise::{Answer, Client, Error, Failed, Fix, Report, RequestBuilder};
use retrywise_input::Parts;

use self::destination::Destination;
use self::json::Record;
use crate::args::{PolicyArgs, ProviderArgs, RequestArgs, announce_proxy, warn_of_short_timeout};
use crate::console;
use crate::exit::{Exit, OrExit, Result};
use crate::interrupt::Interrupts;

#[derive(clap::Args)]
pub(crate) struct CallArgs {
    /// The page. Without a scheme it gets https://
    url: String,

    /// Write the page to this file, atomically
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Print one JSON object with the tries, the cost and the body, on failure too
    #[arg(long)]
    json: bool,

    /// Say nothing about retries or the cost
    #[arg(short, long)]
    quiet: bool,

    #[command(flatten)]
    request: RequestArgs,

    #[command(flatten)]
    provider: ProviderArgs,

    #[command(flatten)]
    policy: PolicyArgs,
}

impl CallArgs {
    /// Makes the call, after `adjust` has had the last word on its request.
    pub(crate) async fn run(
        self,
        adjust: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Exit> {
        let (policy, rules) = self.provider.resolve(self.policy.read()?)?;
        let mut client = self.provider.client(policy)?;
        warn_of_short_timeout(&rules);
        if !self.quiet {
            client = client.on_retry(narrate::retry);
        }
        let client = client.build()?;
        let parts = self.request.read(rules.provider(), rules.max_body_bytes())?;
        if self.url() != self.url.trim() && Path::new(&self.url).is_file() {
            Err(anyhow!(
                "{0} is a file; for a list of URLs, type `retrywise run {0} --out job`",
                self.url
            ))?;
        }
        let destination = Destination::check(self.output.as_deref())?;
        client.executor().check_store()?;
        let request =
            adjust(request(&client, self.url(), parts).fallback(self.request.falls_back()));

        announce_proxy(&client, self.quiet);
        let mut interrupts = Interrupts::listen()?;
        let started = Instant::now();
        let ended = tokio::select! {
            ended = request.send() => ended,
            () = interrupts.next() => return Ok(narrate::interrupted(rules.provider())),
        };
        let has_key = ended.as_ref().is_ok_and(|page| client.has_key_in(page));
        if has_key {
            console::warn("the page repeats your API key; take the key out before you share it");
        }
        let destination = if has_key { destination.private() } else { destination };
        // Writing can block on a full pipe, where Ctrl-C must still work.
        let finish = move || self.finish(ended, destination, started);
        tokio::select! {
            finished = tokio::task::spawn_blocking(finish) => finished.or_exit(Exit::Failed)?,
            () = interrupts.next() => Ok(Exit::Interrupted),
        }
    }

    fn url(&self) -> String {
        let url = self.url.trim();
        let is_scheme = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || c == '+');
        // `https:/a.test` is a slip, not the host `https`.
        match url.split_once(":/") {
            Some((scheme, _)) if is_scheme(scheme) => url.to_owned(),
            _ if url.starts_with("//") => format!("https:{url}"),
            // A path has no host to guess; the client refuses it.
            _ if url.starts_with(['/', '.']) => url.to_owned(),
            _ => format!("https://{url}"),
        }
    }

    fn finish(
        &self,
        ended: std::result::Result<retrywise::Response, Error>,
        destination: Destination,
        started: Instant,
    ) -> Result<Exit> {
        let (provider, took) = (self.provider.provider, started.elapsed());
        let price = self.provider.price_per_gb;
        let page = match ended {
            Ok(page) => page,
            Err(Error::Failed(failed)) => {
                narrate::fallback(failed.report());
                narrate::failure(provider, &failed);
                if !self.quiet {
                    narrate::cost(failed.report(), price);
                }
                if self.json {
                    let record = Record::new(&self.url(), failed.report(), failed.answer(), price);
                    console::print_json(&record.redacted(failed.secrets()))?;
                } else if let Some(answer) = unusable_page(&failed) {
                    narrate::kept(destination.keep(answer.bytes()));
                }
                return Ok(Exit::Failed);
            }
            Err(unsent) => return Err(unsent.into()),
        };
        narrate::fallback(page.report());
        let record = || Record::new(&self.url(), page.report(), Some(&page), price);
        let fields = page.report().fields();
        if self.json && destination.is_stdout() {
            console::print_json(&record())?;
        } else if let Some(fields) = fields.filter(|_| destination.is_stdout()) {
            console::print_json(fields)?;
        } else {
            let written = destination.write(page.bytes());
            if self.json {
                console::print_json(&if written.is_ok() {
                    record().without_body()
                } else {
                    record()
                })?;
            } else if let Some(fields) = fields {
                console::print_json(fields)?;
            }
            written.or_exit(Exit::Failed)?;
        }
        if !self.quiet {
            narrate::success(provider, &page, took);
            narrate::cost(page.report(), price);
        }
        Ok(Exit::Success)
    }
}

fn unusable_page(failed: &Failed) -> Option<&Answer> {
    // With a detail, any answer is an earlier try's.
    let is_unusable = failed.detail().is_none() && failed.report().verdict()?.has_unusable_page();
    failed.answer().filter(|_| is_unusable)
}

fn bytes_on_failures(report: &Report) -> u64 {
    let verdicts = report.tries().iter().map(|each| &each.verdict);
    verdicts.filter(|it| it.fix != Fix::Success).map(|it| it.cost.bytes).sum()
}

pub(crate) fn request(client: &Client, url: String, parts: Parts) -> RequestBuilder {
    let mut request = client.get(url).body(parts.body.unwrap_or_default());
    if let Some(method) = parts.method {
        request = request.method(method);
    }
    for (name, value) in parts.params {
        request = request.param(name, value);
    }
    for (name, value) in parts.headers {
        request = request.header(name, value);
    }
    request
}
