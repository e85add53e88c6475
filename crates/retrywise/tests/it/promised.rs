//! The names that a release's manual and examples showed. That this compiles is the check.
#![expect(unused_imports, reason = "they only have to be there")]

use retrywise::blocking::ZenRowsClient as _;
use retrywise::{
    Client, ClientBuilder, Error, Fleet, Policy, Provider, Reason, Report, Response,
    RetryMiddleware, Runner, Verdict, ZenRowsClient, load_policy,
};

const _: fn(ClientBuilder) -> ClientBuilder = ClientBuilder::proxy_from_env;
