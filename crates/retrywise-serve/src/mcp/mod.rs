//! The MCP server: pages for an agent, under the policy, on stdin and stdout.

mod content;
mod dialect;
mod extract;
mod paging;
mod progress;
mod result;
mod schema;
mod scrape;
mod spend;

use std::num::NonZeroUsize;

use retrywise::{Client, Failed, Policy, PolicyError, Provider, Reason, RequestBuilder, Response};
use retrywise_core::{Failure, Rules};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, JsonObject,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::de::DeserializeOwned;

use self::dialect::Params;
use self::extract::Extract;
use self::paging::{Pager, ReadMore, Rest};
use self::result::NoPage;
use self::scrape::Scrape;
use self::spend::ByRoute;

/// Hosts commonly give a tool call a minute.
const WITHIN_A_HOSTS_TIMEOUT: &str = "50s";

const INSTRUCTIONS: &str = "Pages cost credits. This server queues calls and retries what is free \
    and can succeed, so repeat a failed call only if its result says that trying again can help.";

/// The settings that suit a tool call, to lie under the user's own.
pub fn default_policy() -> Result<Policy, PolicyError> {
    Policy::default()
        .set("time_limit", WITHIN_A_HOSTS_TIMEOUT)?
        .set("wait_for_plan", true)?
        .set("queue_timeout", WITHIN_A_HOSTS_TIMEOUT)
}

/// Why the server could not start, or could not go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The provider, or an account's, is `direct`.
    #[error(
        "the MCP server needs an API provider: with `direct`, an agent could reach any address \
         that this machine can. Choose another --provider, and leave out any such account"
    )]
    Direct,
    /// The host does not speak the protocol.
    #[error("the MCP session failed: {0}")]
    Session(String),
}

/// Serves one host's tool calls through one client.
#[derive(Debug)]
pub struct Server {
    client: Client,
    pager: Pager,
    by_route: ByRoute,
}

impl Server {
    /// A server that gives a page's text in parts of `max_chars` characters.
    pub fn new(client: Client, max_chars: NonZeroUsize) -> Result<Self, Error> {
        if !client.executor().rules().accounts().all(|account| account.provider().is_api()) {
            return Err(Error::Direct);
        }
        Ok(Self { client, pager: Pager::new(max_chars.get()), by_route: ByRoute::default() })
    }

    /// Serves until the host closes stdin.
    pub async fn run(self) -> Result<(), Error> {
        match self.serve(rmcp::transport::stdio()).await {
            Ok(session) => match session.waiting().await {
                Ok(_) => Ok(()),
                Err(error) => Err(Error::Session(error.to_string())),
            },
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(Error::Session(error.to_string())),
        }
    }

    fn rules(&self) -> &Rules {
        self.client.executor().rules()
    }

    fn has_extract(&self) -> bool {
        self.client.provider().speaks_like(Provider::ZENROWS)
    }

    fn tools(&self) -> Vec<Tool> {
        let extract = self.has_extract().then(Extract::tool);
        [Scrape::tool()]
            .into_iter()
            .chain(extract)
            .chain([spend::tool(), ReadMore::tool()])
            .collect()
    }

    async fn scrape(
        &self,
        arguments: JsonObject,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResult, NoPage> {
        let scrape: Scrape = read(arguments)?;
        let params = scrape.params(dialect::prefers_markdown(self.rules(), &scrape.url))?;
        let request = scrape.add_fields(params.request(&self.client, &scrape.url)?)?;
        let page = self.get(request.fallback(false), &scrape.url, &params, context).await?;
        let body = content::page(&self.client.redact(page.bytes()), page.headers(), &scrape.url);
        let part = match page.report().fields() {
            Some(fields) => self.pager.fields_of(body, fields),
            None => self.pager.first_part(body),
        };
        Ok(result::success(part, page.report(), self.rules()))
    }

    async fn extract(
        &self,
        arguments: JsonObject,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResult, NoPage> {
        let extract: Extract = read(arguments)?;
        let params = extract.params()?;
        let request = params.request(&self.client, &extract.url)?.fallback(extract.may_fall_back());
        let page = self.get(request, &extract.url, &params, context).await?;
        let body = self.client.redact(page.bytes());
        let part = extract.first_part(&body, page.report().fell_back(), &self.pager);
        Ok(result::success(part, page.report(), self.rules()))
    }

    fn read_more(&self, arguments: JsonObject) -> Result<CallToolResult, NoPage> {
        self.pager.next_part(&read(arguments)?).map(result::free)
    }

    async fn get(
        &self,
        request: RequestBuilder,
        url: &str,
        params: &Params,
        context: &RequestContext<RoleServer>,
    ) -> Result<Response, NoPage> {
        let cancelled = || NoPage::Arguments("the call was cancelled".to_owned());
        match progress::follow(request, context).await.ok_or_else(cancelled)? {
            Ok(page) => {
                self.by_route.add(page.report());
                Ok(page)
            }
            Err(retrywise::Error::Failed(failed)) => {
                self.by_route.add(failed.report());
                let cursor = self.keep_unusable(&failed, url).map(|rest| rest.cursor);
                let is_capped = failed.report().reason() == Reason::SpendCap;
                let cap_advice = is_capped.then(|| spend::advice(&self.client, url, params));
                Err(NoPage::Failed { failed, cursor, cap_advice })
            }
            Err(unsent) => Err(NoPage::Arguments(unsent.to_string())),
        }
    }

    fn keep_unusable(&self, failed: &Failed, url: &str) -> Option<Rest> {
        // It may be an earlier route's.
        let answer = failed.answer()?;
        let mut verdicts = failed.report().tries().iter().map(|each| &each.verdict);
        verdicts.find(|verdict| {
            let is_whole = verdict.failure.is_none_or(Failure::leaves_an_answer);
            is_whole
                && verdict.has_unusable_page()
                && verdict.status == Some(answer.status().as_u16())
        })?;
        let page = content::page(&self.client.redact(answer.bytes()), answer.headers(), url);
        self.pager.keep_rest(page, 0)
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("retrywise", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = call.arguments.unwrap_or_default();
        let outcome = match &*call.name {
            scrape::NAME => self.scrape(arguments, &context).await,
            extract::NAME if self.has_extract() => self.extract(arguments, &context).await,
            paging::NAME => self.read_more(arguments),
            spend::NAME => Ok(spend::result(&self.client, &self.by_route)),
            name => {
                return Err(ErrorData::invalid_params(format!("there is no tool {name:?}"), None));
            }
        };
        Ok(outcome.unwrap_or_else(|no_page| result::failure(no_page, self.rules())).into())
    }
}

/// A mistake here becomes a tool result: a protocol error would not reach the agent.
fn read<T: DeserializeOwned>(mut arguments: JsonObject) -> Result<T, NoPage> {
    // Some agents fill in every argument.
    arguments.retain(|_, value| value != "");
    serde_path_to_error::deserialize(serde_json::Value::Object(arguments))
        .map_err(|mistake| NoPage::Arguments(mistake.to_string()))
}
