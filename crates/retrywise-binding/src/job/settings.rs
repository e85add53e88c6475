//! What a program says of its job, and the client and the plan that this makes.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use retrywise::{Client, Fleet};
use retrywise_cli::words;
use retrywise_core::{Policy, Provider, Rules, parse_duration};
use retrywise_jobs::{Job, Parts, Plan};
use serde::Deserialize;

use super::JobError;
use super::news::News;

/// Each has the meaning of the flag of `retrywise run` with its name.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    provider: String,
    api_key: Option<String>,
    base_url: Option<String>,
    proxy: Option<String>,
    fleet: Option<String>,
    fleet_spent: Option<u64>,
    params: Vec<(String, String)>,
    headers: Vec<(String, String)>,
    passes: Option<std::num::NonZeroU32>,
    patience: Option<String>,
    resend: Vec<String>,
    shard: Option<String>,
    missing_ok: bool,
    accept_loss: bool,
}

pub(super) struct Settings {
    pub(super) folder: PathBuf,
    pub(super) rules: Rules,
    policy: Policy,
    options: Options,
    plan: Plan,
}

impl Settings {
    /// Checks all that needs no key and no folder. `options` is a JSON object.
    pub(super) fn new(folder: PathBuf, policy: Policy, options: &str) -> Result<Self, JobError> {
        let options = &mut serde_json::Deserializer::from_str(options);
        let options: Options = serde_path_to_error::deserialize(options)
            .map_err(|error| JobError::settings(format!("{} is not usable", error.path())))?;
        let provider = Provider::find(&options.provider, |path| File::open(path));
        let provider = policy.dialect(provider.map_err(JobError::settings)?);
        let rules = Rules::new(provider, &policy).map_err(JobError::settings)?;
        if options.proxy.is_some() && provider.is_api() {
            return Err(JobError::settings(format!(
                "a proxy is for the provider direct, since {provider} uses its own. To try a proxy \
                 before an API, give the policy an account for each"
            )));
        }
        let patience = options.patience.as_deref().map(parse_duration).transpose();
        let shard = options.shard.as_deref().map(str::parse).transpose();
        let shard = shard.map_err(|why| JobError::settings(format!("shard: {why}")))?;
        let (params, headers) = (options.params.clone(), options.headers.clone());
        let plan = Plan {
            defaults: Parts { params, headers, ..Parts::default() },
            passes: options.passes.map(Into::into),
            patience: patience.map_err(|why| JobError::settings(format!("patience: {why}")))?,
            shard: shard.unwrap_or_default(),
            missing_ok: options.missing_ok,
            accept_loss: options.accept_loss,
            ..Plan::default()
        };
        plan.check(&rules).map_err(JobError::settings)?;
        Ok(Self { folder, rules, policy, options, plan })
    }

    /// Opens the job, which blocks. Only the first run of a program resends, or states a count.
    pub(super) fn open(&self, is_first: bool, news: &Arc<News>) -> Result<Job, JobError> {
        let Self { folder, options, .. } = self;
        let fleet = options.fleet.as_deref().map(Fleet::connect).transpose();
        let fleet = fleet.map_err(JobError::settings)?;
        let client = self.client(fleet.clone(), news.clone()).map_err(JobError::settings)?;
        let resend = if is_first { options.resend.clone() } else { Vec::new() };
        let job = Job::open(folder, &client, Plan { resend, ..self.plan.clone() })?;

        let own_bill = options.shard.is_none().then_some(job.loaded().spent_in_all().0);
        let stated = options.fleet_spent.filter(|_| is_first);
        let lost_count = |fleet| words::lost_count(&fleet, &client, folder, own_bill, stated);
        fleet.and_then(lost_count).map_or(Ok(job), |why| Err(JobError::stopped(why)))
    }

    fn client(&self, fleet: Option<Fleet>, news: Arc<News>) -> Result<Client, retrywise::Error> {
        let (Options { api_key, base_url, proxy, .. }, provider) =
            (&self.options, self.rules.provider());
        let client = Client::builder(provider).policy(self.policy.clone());
        let mut client = client.on_warning(move |warning| news.warn([warning]));
        client = api_key.iter().fold(client, |client, key| client.api_key(key));
        client = base_url.iter().fold(client, |client, url| client.base_url(url));
        client = fleet.into_iter().fold(client, |client, fleet| client.fleet(fleet));
        match proxy {
            Some(url) => client.proxy(url).build(),
            None if provider.is_api() => client.build(),
            None => client.proxy_from_env().build(),
        }
    }
}
