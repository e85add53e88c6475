//! `retrywise run`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::anyhow;
use anyhow::ensure;
use retrywise_core::{Rules, parse_duration};
use retrywise_jobs::{HostTally, Job, Plan, Shard, Stopped};

use crate::args::{
    FleetArgs, InputArgs, LinkArgs, PolicyArgs, ProviderArgs, RecoveryArgs, RequestArgs,
    announce_proxy, at_least_one, warn_of_short_timeout,
};
use crate::console;
use crate::exit::{Exit, Result};
use crate::interrupt::Interrupts;
use crate::job::command::Secret;
use crate::job::{self, opening, stopped, summary, warnings};
use crate::secrets::BLANK;

#[derive(clap::Args)]
pub(crate) struct Run {
    /// The job's folder. With no INPUT, the run fetches whatever is pending there
    #[arg(short, long, value_name = "DIR", required_unless_present = "dry_run")]
    out: Option<PathBuf>,
    /// The most requests in flight [default: the plan's limit, or 16]
    #[arg(short, long, value_name = "N", value_parser = at_least_one::<u32>)]
    concurrency: Option<u32>,
    /// How many rounds of tries a URL may get while its failures cost nothing [default: 6, or 1
    /// with --retries 0]
    #[arg(long, value_name = "N", value_parser = at_least_one::<u32>)]
    passes: Option<u32>,
    /// How long to wait for a host that is down or has asked for a pause [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    patience: Option<Duration>,
    /// Send failed requests again, chosen by state (rejected, exhausted, uncertain), reason, code
    /// or status, such as bad_page,500; or lost, for pages whose files are gone. Uncertain requests
    /// may be paid for twice
    #[arg(long, value_name = "WHAT,…", value_delimiter = ',')]
    resend: Vec<String>,
    /// Continue although job.sqlite has lost its record of some tries. Tries that left no page may
    /// be paid for twice
    #[arg(long)]
    accept_loss: bool,
    /// Do not count a missing page, such as a 404, as a failure in failed.jsonl or the exit code
    #[arg(long)]
    missing_ok: bool,
    /// Fetch only part I of N of the input, such as 2/3. A URL is always in the same part
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Count the requests and their cost, and send nothing. It needs no key
    #[arg(long)]
    dry_run: bool,
    /// Print the summary as JSON on stdout
    #[arg(long)]
    json: bool,
    /// Say nothing but warnings and errors
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    links: LinkArgs,
    #[command(flatten)]
    request: RequestArgs,
    #[command(flatten)]
    provider: ProviderArgs,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    fleet: FleetArgs,
    #[command(flatten)]
    recovery: RecoveryArgs,
}

impl Run {
    pub(super) async fn run(self) -> Result<Exit> {
        self.check_paths()?;
        let mut policy = self.links.policy()?.over(self.policy.read()?);
        if let Some(concurrency) = self.concurrency {
            policy = retrywise::Policy::default().concurrency(concurrency).over(policy);
        }
        let (policy, rules) = self.provider.resolve(policy)?;
        self.links.check(&rules)?;
        let plan = self.plan(&rules)?;
        if !rules.keeps_late() {
            warn_of_short_timeout(&rules);
        }
        let Some(out) = self.out.as_ref().filter(|_| !self.dry_run) else {
            let client = self.provider.client_without_a_key(policy)?.build_for_a_dry_run();
            let client = client.map_err(anyhow::Error::from)?;
            let loaded = Job::dry_run(self.out.as_deref(), &client, plan).map_err(job::failure)?;
            return opening::dry_run(&loaded, &rules, self.json);
        };

        let (client, fleet) = self.fleet.join(self.provider.client(policy)?)?;
        let job = Job::open(out, &client, plan).map_err(job::failure)?;
        if let Some(fleet) = fleet {
            let own_bill = self.shard.is_none().then_some(job.loaded().spent_in_all().0);
            self.recovery.resume(&fleet, &client, out, own_bill)?;
        }
        opening::announce(job.loaded(), self.quiet);
        announce_proxy(&client, self.quiet);
        let price = self.provider.price_per_gb;
        let finished = job::run(job, client.provider(), Interrupts::listen()?, self.quiet).await?;

        warnings::at_the_end(&finished, &rules, out).into_iter().for_each(console::warn);
        if let Some(lost) = summary::lost(&finished.status).filter(|_| self.quiet) {
            console::warn(lost);
        }
        match summary::refreshes(&finished.refreshed) {
            Some(counts) if finished.refreshed.failed > 0 => console::warn(counts),
            Some(counts) if !self.quiet => console::say(counts),
            _ => {}
        }
        if !self.quiet {
            finished.followed.iter().map(summary::links).for_each(console::say);
            summary::this_run(finished.this_run, &finished.status)
                .into_iter()
                .for_each(console::say);
            // A disk that failed may have left the results as they were.
            let listed = !matches!(finished.stopped, Some(Stopped::Failed(_)));
            let was_interrupted = matches!(finished.stopped, Some(Stopped::Interrupted));
            let folder = listed.then_some(out);
            console::say(summary::closing(
                &finished.status,
                folder.map(PathBuf::as_path),
                price,
                was_interrupted,
            ));
        }
        let exit = stopped::explain(&finished, &rules, out);
        if self.quiet && exit == Exit::Failed {
            console::warn(summary::totals(&finished.status, price));
        }
        if self.json {
            let no_hosts = Vec::<HostTally>::new();
            let mut summary = summary::Priced::new(&finished.status, no_hosts, price);
            summary.refreshed = Some(finished.refreshed);
            summary.this_run = Some(finished.this_run);
            console::print_json(&summary)?;
        }
        Ok(exit)
    }

    fn check_paths(&self) -> anyhow::Result<()> {
        let is_a_file = self.out.as_ref().is_some_and(|out| out.is_file());
        ensure!(!is_a_file, "--out names a file; give it a folder, for the pages and the results");
        let has_a_job = self.out.as_ref().is_some_and(|out| out.join("job.sqlite").exists());
        ensure!(
            has_a_job || !self.input.sources()?.is_empty(),
            "name a file of URLs or a --sitemap; only a job that exists can be run with no input"
        );
        Ok(())
    }

    fn plan(&self, rules: &Rules) -> Result<Plan> {
        let defaults = self.request.read(rules.provider(), rules.max_body_bytes())?;
        let secrets = self.request.secrets(rules.provider());
        let secrets = secrets.chain(self.policy.secrets(rules.provider()));
        let secrets = secrets.chain(self.input.secrets()).chain(self.provider.secrets());
        let secrets: Vec<_> = secrets.chain(self.fleet.secret()).collect();
        // The command that `status` gives has blanks, and no page is to be bought with one.
        if secrets.iter().any(Secret::is_blank) {
            Err(anyhow!("{BLANK} stands for a value that is not stored; put yours in its place"))?;
        }
        let plan = Plan {
            sources: self.input.sources()?,
            input: self.input.options(),
            defaults,
            shard: self.shard.unwrap_or_default(),
            resend: self.resend.clone(),
            missing_ok: self.missing_ok,
            accept_loss: self.accept_loss,
            command: Some(job::command::this_one(&secrets)),
            passes: self.passes,
            patience: self.patience,
            fall_back: self.request.falls_back(),
        };
        plan.check(rules)?;
        Ok(plan)
    }
}
