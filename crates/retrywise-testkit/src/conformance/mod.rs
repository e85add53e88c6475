//! The cases that every client must pass, each with its endpoint: see `conformance/README.md`.

mod case;
mod endpoint;

use std::sync::{Arc, OnceLock};

use tempfile::TempDir;

pub use self::case::{Case, Expect, Request};
use self::endpoint::Endpoint;
use crate::{Reply, Seen, Server};

const CASES: &str = include_str!("../../../../conformance/cases.json");
const KEY: &str = "conformance-key";
/// Only ever named to a stand-in for the API, which does not fetch it.
const PAGE: &str = "https://shop.test/page?q=a%20b&n=1";

/// Every case, ready to be run once. Dropping it stops the endpoints.
pub struct Suite {
    staged: Arc<OnceLock<Vec<Staged>>>,
    _control: Server,
}

/// A case whose endpoint is up.
pub struct Staged {
    /// The case, with its addresses filled in.
    pub case: Case,
    endpoint: Endpoint,
    _cache: Option<TempDir>,
}

impl Suite {
    /// Starts an endpoint for each case, and a server that tells what they saw.
    pub fn start() -> Self {
        let staged = Arc::new(OnceLock::<Vec<Staged>>::new());
        let asked = Arc::clone(&staged);
        let control = Server::start(move |request| {
            match asked.wait().iter().find(|each| each.case.name == request.path[1..]) {
                Some(each) => Reply::ok(serde_json::json!(each.seen()).to_string()),
                None => Reply::status(404),
            }
        });
        let read = || {
            serde_json::from_str::<Vec<Case>>(CASES)
                .expect("read conformance/cases.json")
                .into_iter()
        };
        let cases = read().chain(read().filter(|case| case.also_sdk).map(Case::under_sdk));
        staged.get_or_init(|| cases.map(|it| Staged::start(it, &control)).collect());
        Self { staged, _control: control }
    }

    /// The cases with their endpoints.
    pub fn staged(&self) -> &[Staged] {
        self.staged.wait()
    }

    /// The cases alone.
    pub fn cases(&self) -> impl Iterator<Item = &Case> {
        self.staged().iter().map(|each| &each.case)
    }
}

impl Staged {
    fn start(mut case: Case, control: &Server) -> Self {
        let endpoint = Endpoint::start(case.fault, &case.replies);
        let preset = if case.provider == "direct" {
            case.request.url = endpoint.url() + "/page";
            "standard"
        } else {
            case.request.url = PAGE.to_owned();
            case.api_key = Some(KEY.to_owned());
            case.base_url = Some(endpoint.url() + "/v1/");
            "pay-per-success"
        };
        for (setting, value) in [("preset", preset), ("base", "4ms"), ("floor", "1ms")] {
            case.policy.entry(setting.to_owned()).or_insert_with(|| value.to_owned());
        }
        case.seen_url = format!("{}/{}", control.url(), case.name);
        let cache = case.policy.get_mut("cache.dir").map(|setting| {
            let dir = TempDir::new().expect("make a folder for the cache");
            *setting = dir.path().display().to_string();
            dir
        });
        Self { case, endpoint, _cache: cache }
    }

    /// What the endpoint has seen, in the form of [`Expect::seen`].
    pub fn seen(&self) -> Vec<String> {
        self.endpoint.seen().iter().map(|request| self.describe(request)).collect()
    }

    /// Leaves out what differs between HTTP stacks, and the key and target when they are right.
    fn describe(&self, request: &Seen) -> String {
        let mut params = request.query.clone();
        if self.case.api_key.is_some() {
            let key_param = if self.case.provider == "scraperapi" { "api_key" } else { "apikey" };
            for (name, right) in [(key_param, KEY), ("url", PAGE)] {
                match params.iter().position(|(key, value)| key == name && value == right) {
                    Some(at) => drop(params.remove(at)),
                    None => params.push((name.to_owned(), "(missing)".to_owned())),
                }
            }
        }
        params.sort();

        let mut words = vec![request.method.to_string()];
        words.extend(params.iter().map(|(name, value)| format!("{name}={value}")));
        for name in self.case.request.headers.keys() {
            let values = request.headers.get_all(name).iter();
            words.extend(values.map(|it| format!("[{name}: {}]", it.as_bytes().escape_ascii())));
        }
        if !request.body.is_empty() {
            words.push(request.body.escape_ascii().to_string());
        }
        words.join(" ")
    }
}
