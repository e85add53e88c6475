//! Everything about a request but its URL.

use std::fs::File;
use std::io::{self, Read};

use anyhow::{Context, Result, bail, ensure};
use retrywise::Provider;
use retrywise_input::Parts;

use crate::job::command::Secret;
use crate::secrets::{self, BLANK};

const FORM: &str = "application/x-www-form-urlencoded";

#[derive(clap::Args)]
#[command(next_help_heading = "Request")]
pub(crate) struct RequestArgs {
    /// The HTTP method [default: GET, or POST with --data]
    #[arg(short = 'X', long, visible_alias = "request")]
    method: Option<String>,

    /// The body, as a form unless -H gives a Content-Type. @FILE reads a file, and @- stdin
    #[arg(short, long, allow_hyphen_values = true)]
    data: Vec<String>,

    /// A header to send to the site. May be repeated
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,

    /// Any of the API's parameters. May be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    param: Vec<String>,

    #[command(flatten)]
    zenrows: ZenRowsArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "API options")]
struct ZenRowsArgs {
    /// Render the page in a browser
    #[arg(long)]
    js_render: bool,

    /// Use residential proxies
    #[arg(long)]
    premium_proxy: bool,

    /// The proxy's country, such as us
    #[arg(long, value_name = "CODE")]
    proxy_country: Option<String>,

    /// Wait this many milliseconds after the page has loaded
    #[arg(long, value_name = "MS")]
    wait: Option<u32>,

    /// Wait until this CSS selector matches
    #[arg(long, value_name = "SELECTOR")]
    wait_for: Option<String>,

    /// Let ZenRows choose the cheapest tier that works (mode=auto)
    #[arg(long)]
    auto: bool,

    /// Have ZenRows convert the page: markdown, plaintext or pdf
    #[arg(long, value_name = "TYPE")]
    response_type: Option<String>,

    /// Have ZenRows return only these parts, such as '{"title": "h1"}'
    #[arg(long, value_name = "JSON")]
    css_extractor: Option<String>,

    /// Have ZenRows return a picture of the page
    #[arg(long)]
    screenshot: bool,

    /// Fail, rather than fall back to Autoparse, where Extract does not serve the domain
    #[arg(long)]
    no_fallback: bool,
}

impl RequestArgs {
    /// Reads the flags, and any file that they name up to `max_body` bytes.
    pub(crate) fn read(&self, provider: Provider, max_body: u64) -> Result<Parts> {
        self.zenrows.check(provider)?;
        let implied = (!self.data.is_empty()).then(|| "POST".to_owned());
        Ok(Parts {
            method: self.method.clone().or(implied),
            params: self.params()?,
            headers: self.headers()?,
            body: self.body(max_body)?,
        })
    }

    pub(crate) fn falls_back(&self) -> bool {
        !self.zenrows.no_fallback
    }

    /// The arguments that may hold a cookie or a password.
    pub(crate) fn secrets(&self, provider: Provider) -> impl Iterator<Item = Secret<'_>> {
        let has_value = |line: &&String| {
            line.split_once(':').is_some_and(|(_, value)| !value.trim().is_empty())
        };
        let headers = self.header.iter().filter(has_value).map(|line| Secret::value(line, ':'));
        let is_secret = move |pair: &&String| {
            pair.split_once('=').is_some_and(|(name, value)| {
                provider.is_secret_param(name.trim())
                    || value == BLANK
                    || secrets::blank(value) != value
            })
        };
        let params = self.param.iter().filter(is_secret).map(|pair| Secret::value(pair, '='));
        let bodies = self.data.iter().filter(|data| !data.is_empty() && !data.starts_with('@'));
        headers.chain(params).chain(bodies.map(|data| Secret::whole(data)))
    }

    fn params(&self) -> Result<Vec<(String, String)>> {
        let free = self.param.iter().map(|pair| {
            let split = pair.split_once('=').filter(|(name, _)| !name.trim().is_empty());
            let (name, value) = split.context("write --param like --param device=mobile")?;
            Ok((name.trim().to_owned(), value.to_owned()))
        });
        free.chain(self.zenrows.params().map(Ok)).collect()
    }

    fn headers(&self) -> Result<Vec<(String, String)>> {
        let split = self.header.iter().map(|line| {
            let (name, value) = line.split_once(':').context("write -H like -H 'Name: value'")?;
            Ok((name.trim().to_owned(), value.trim().to_owned()))
        });
        let mut headers: Vec<_> = split.collect::<Result<_>>()?;
        let typed = headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type"));
        if !self.data.is_empty() && !typed {
            headers.push(("Content-Type".to_owned(), FORM.to_owned()));
        }
        // As in curl, `-H 'Content-Type:'` takes the header away.
        headers.retain(|(_, value)| !value.is_empty());
        Ok(headers)
    }

    fn body(&self, limit: u64) -> Result<Option<Vec<u8>>> {
        let pieces = self.data.iter().map(|data| match data.strip_prefix('@') {
            Some(path) => read_body(path, limit).with_context(|| format!("--data @{path}")),
            None => Ok(data.as_bytes().to_vec()),
        });
        let pieces: Vec<_> = pieces.collect::<Result<_>>()?;
        Ok((!pieces.is_empty()).then(|| pieces.join(&b'&')))
    }
}

impl ZenRowsArgs {
    /// Another API would ignore these, and charge for a page that is not the one asked for.
    fn check(&self, provider: Provider) -> Result<()> {
        let foreign =
            self.params().find(|(name, _)| !(provider.is_api() && provider.knows_option(name)));
        let Some((name, _)) = foreign.filter(|_| !provider.speaks_like(Provider::ZENROWS)) else {
            return Ok(());
        };
        let flag = if name == "mode" { "auto".to_owned() } else { name.replace('_', "-") };
        let fix = if provider.is_api() {
            format!("give {provider}'s own parameter with --param NAME=VALUE")
        } else {
            format!("leave it out, since {provider} has no parameters")
        };
        let whose =
            if provider.knows_option(&name) { "a scraping API" } else { "--provider zenrows" };
        bail!("--{flag} is for {whose}; {fix}")
    }

    fn params(&self) -> impl Iterator<Item = (String, String)> {
        let on = |flag: bool| flag.then(|| "true".to_owned());
        let params = [
            ("mode", self.auto.then(|| "auto".to_owned())),
            ("js_render", on(self.js_render)),
            ("premium_proxy", on(self.premium_proxy)),
            ("proxy_country", self.proxy_country.clone()),
            ("wait", self.wait.map(|millis| millis.to_string())),
            ("wait_for", self.wait_for.clone()),
            ("response_type", self.response_type.clone()),
            ("css_extractor", self.css_extractor.clone()),
            ("screenshot", on(self.screenshot)),
        ];
        params.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)))
    }
}

fn read_body(path: &str, limit: u64) -> Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut body = Vec::new();
    source.take(limit.saturating_add(1)).read_to_end(&mut body)?;
    ensure!(
        body.len() as u64 <= limit,
        "it is over the limit of {}; raise limits.body to send it",
        retrywise_core::show_size(limit)
    );
    Ok(body)
}
