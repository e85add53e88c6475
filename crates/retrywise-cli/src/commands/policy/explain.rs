//! `retrywise policy explain`: makes up the outcome that the flags describe.

use anyhow::{Context, anyhow};
use retrywise::http::header::{HeaderName, HeaderValue};
use retrywise::{Failure, HeaderMap, Provider, json};
use retrywise_core::{Outcome, parse_duration};

use super::{ANY_URL, CallFlags, wording};
use crate::console;
use crate::exit::Result;

#[derive(clap::Args)]
pub(crate) struct Explain {
    /// A status such as 503, or a failure such as read-timeout
    outcome: String,

    /// The answer's Retry-After: seconds, a duration such as 2m, or an HTTP date
    #[arg(long, value_name = "VALUE", allow_negative_numbers = true)]
    retry_after: Option<String>,

    /// The error code in the answer's body, such as RESP001
    #[arg(long)]
    code: Option<String>,

    /// The text of the answer: a page to check, or an error that an API names in words
    #[arg(long, value_name = "TEXT", conflicts_with = "code")]
    answer_body: Option<String>,

    /// The cost that the answer reports
    #[arg(long, value_name = "CREDITS")]
    cost: Option<u64>,

    /// Any header of the answer. May be repeated
    #[arg(long, value_name = "NAME: VALUE")]
    answer_header: Vec<String>,

    /// The page, if its host has settings of its own
    #[arg(long)]
    url: Option<String>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    call: CallFlags,
}

impl Explain {
    pub(super) fn run(self) -> Result<()> {
        let (rules, request) = self.call.read(&self.url())?;
        let headers = self.headers(rules.provider())?;
        let body = self.code.as_ref().map(|code| json!({ "code": code }));
        let body =
            body.map(|body| body.to_string()).or(self.answer_body.clone()).unwrap_or_default();
        let now = retrywise_cache::now();

        let explanation = rules.explain(&request, self.outcome(&headers, body.as_bytes())?, now);
        if self.code.is_some() && explanation.verdict.code.is_none() {
            console::warn("--code is ignored: only an error answer has one, and it is one word");
        }
        if self.retry_after.is_some() && explanation.verdict.retry_after.is_none() {
            console::warn(
                "--retry-after is ignored: it takes a transient answer, and a wait above 0",
            );
        }
        if self.json {
            console::print_json(&wording::json(&explanation))
        } else {
            console::print_text(&wording::text(&explanation))
        }
    }

    fn url(&self) -> String {
        match self.url.as_deref().map_or(ANY_URL, str::trim) {
            url if url.contains(":/") => url.to_owned(),
            host => format!("https://{host}"),
        }
    }

    fn outcome<'a>(&self, headers: &'a HeaderMap, body: &'a [u8]) -> anyhow::Result<Outcome<'a>> {
        let name = self.outcome.trim().to_ascii_lowercase().replace('_', "-");
        if let Ok(status @ 100..=999) = name.parse() {
            return Ok(Outcome::answer(status, headers, body));
        }
        let failure = Failure::named(&name).ok_or_else(|| {
            let failures = Failure::names().collect::<Vec<_>>().join(", ");
            anyhow!(
                "there is no outcome {:?}; give a status from 100 to 999, or one of {failures}",
                self.outcome
            )
        })?;
        // Headers mean that a page had begun to arrive.
        Ok(Outcome::failure(failure, (!headers.is_empty()).then_some((200, headers))))
    }

    fn headers(&self, provider: Provider) -> anyhow::Result<HeaderMap> {
        let mut lines = self.answer_header.clone();
        if let Some(value) = &self.retry_after {
            let seconds = parse_duration(value).map(|wait| wait.as_secs_f64().to_string());
            lines.push(format!("retry-after: {}", seconds.as_ref().unwrap_or(value)));
        }
        if let Some(credits) = self.cost {
            let name = provider.cost_header();
            let name =
                name.with_context(|| format!("{provider} reports no cost; leave out --cost"))?;
            lines.push(format!("{name}: {credits}"));
        }
        let header = |line: &String| {
            let (name, value) = line.split_once(':')?;
            Some((
                HeaderName::try_from(name.trim()).ok()?,
                HeaderValue::try_from(value.trim()).ok()?,
            ))
        };
        let headers: Option<HeaderMap> = lines.iter().map(header).collect();
        headers.context("write an answer's header on one line, like --answer-header 'Name: value'")
    }
}
