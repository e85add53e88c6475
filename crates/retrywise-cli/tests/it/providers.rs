//! `fetch` and `run` through the other APIs.

use std::collections::HashSet;
use std::fs;
use std::sync::Mutex;

use retrywise_testkit::{Reply, Seen, Server};

use crate::harness::*;

const OWN_KEY: &str = "own-fedcba9876543210";

struct Api {
    name: &'static str,
    key_in: fn(&Seen) -> Option<&str>,
    free_failure: u16,
    cost_header: &'static str,
}

const APIS: [Api; 3] = [
    Api {
        name: "scraperapi",
        key_in: |seen| seen.param("api_key"),
        free_failure: 500,
        cost_header: "sa-credit-cost",
    },
    Api {
        name: "scrapingbee",
        key_in: |seen| seen.header("authorization")?.strip_prefix("Bearer "),
        free_failure: 500,
        cost_header: "Spb-cost",
    },
    Api {
        name: "scrapedo",
        key_in: |seen| seen.param("token"),
        free_failure: 502,
        cost_header: "Scrape.do-Request-Cost",
    },
];

impl Api {
    fn variable(&self) -> String {
        format!("{}_API_KEY", self.name.to_uppercase())
    }

    /// Wants its own key, fails once for each page, and then sells it for 5 credits.
    fn serve(&self) -> Server {
        let Self { key_in, free_failure, cost_header, .. } = *self;
        let tried = Mutex::new(HashSet::new());
        Server::start(move |seen| {
            if key_in(seen) != Some(OWN_KEY) {
                Reply::status(401)
            } else if tried.lock().unwrap().insert(seen.target().to_owned()) {
                Reply::status(free_failure)
            } else {
                Reply::ok("page").header(cost_header, 5)
            }
        })
    }

    fn run(&self, server: &Server, args: &[&str]) -> Ran {
        let flags = ["--provider", self.name, "--max-wait", "5ms"];
        against(server, args).args(flags).env(self.variable(), OWN_KEY).run().hides(OWN_KEY)
    }
}

#[test]
fn fetch_gets_a_page_through_each_api() {
    for api in APIS {
        let server = api.serve();
        api.run(&server, &["fetch", URL]).exits(0).prints("page").says("5 credits");
        assert_eq!(server.seen().len(), 2);
    }
}

#[test]
fn run_buys_each_page_once_through_each_api() {
    for api in APIS {
        let (server, dir) = (api.serve(), tempfile::tempdir().unwrap());
        let (input, out) = (dir.path().join("urls.txt"), dir.path().join("job"));
        fs::write(&input, "https://shop.test/1\nhttps://shop.test/2\n").unwrap();
        let args = ["run", input.to_str().unwrap(), "--out", out.to_str().unwrap()];
        api.run(&server, &args).exits(0);
        api.run(&server, &args).exits(0);
        assert_eq!(server.seen().len(), 4);
        let results = fs::read_to_string(out.join("results.jsonl")).unwrap();
        let rows = results.lines().map(|row| serde_json::from_str(row).unwrap());
        let credits: Vec<_> = rows.map(|row: serde_json::Value| row["credits"].as_u64()).collect();
        assert_eq!(credits, [Some(5); 2]);
    }
}

#[test]
fn one_providers_key_is_never_lent_to_another() {
    for api in APIS {
        let server = api.serve();
        let mut command = against(&server, &["fetch", URL, "--provider", api.name]);
        command.env_remove(api.variable()).run().exits(2).says(&api.variable());
        assert!(server.seen().is_empty());
    }
}

#[test]
fn zenrows_flags_are_refused_for_another_api() {
    for api in APIS {
        let server = api.serve();
        let fetched = api.run(&server, &["fetch", URL, "--screenshot"]);
        fetched.exits(2).says("--screenshot is for --provider zenrows").says("--param");
        api.run(&server, &["run", "-", "--dry-run", "--auto"]).exits(2).says("--auto is for");
        assert!(server.seen().is_empty());
    }
}
