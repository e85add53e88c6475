//! Per-GB proxies: a real tinyproxy, behind a relay that keeps a count of its own.

use std::collections::HashSet;
use std::fs;
use std::process::Command;
use std::sync::Mutex;

use retrywise_testkit::{Identity, Relay, Reply, Seen, Server, Tinyproxy};
use serde_json::Value;

use crate::harness::{Run, retrywise};
use crate::job::{Job, files_under};

const PASSWORD: &str = "right-hunter2";
const PAGE_BYTES: u64 = 20_000;
/// Only on Linux can the binary be given a root, through `SSL_CERT_FILE`.
const SCHEMES: &[&str] = if cfg!(target_os = "linux") { &["http", "https"] } else { &["http"] };

struct Rig {
    job: Job,
    site: Server,
    relay: Relay,
}

impl Rig {
    /// A job of ten URLs.
    fn new(
        proxy: &Tinyproxy,
        scheme: &str,
        handler: impl Fn(&Seen) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let (job, identity) = (Job::of(0), Identity::generate());
        let site = match scheme {
            "https" => Server::builder().tls(&identity).start(handler),
            _ => Server::start(handler),
        };
        let urls: String = (0..10).map(|number| format!("{}/{number}\n", site.url())).collect();
        fs::write(job.path("urls.txt"), urls).unwrap();
        fs::write(job.path("root.pem"), identity.root_pem()).unwrap();
        Self { job, site, relay: Relay::to(proxy.addr()) }
    }

    fn run(&self, password: &str, flags: &[&str]) -> Command {
        let proxy = format!("http://me:{password}@{}", self.relay.addr());
        let mut command = retrywise(&["run", "urls.txt", "--out", "job", "--json"]);
        command.args(["--provider", "direct", "--proxy", &proxy, "--max-wait", "10ms"]).args(flags);
        command.current_dir(self.job.path("")).env("SSL_CERT_FILE", self.job.path("root.pem"));
        command
    }

    #[track_caller]
    fn agrees_with_the_relay(&self, summary: &Value) -> u64 {
        let (ours, relayed) = (summary["bytes"].as_u64().unwrap(), self.relay.bytes());
        println!("{}: we count {ours}, the relay {relayed}", self.site.url());
        assert!(ours > 0 && ours.abs_diff(relayed) * 20 <= relayed);
        ours
    }
}

fn page(_: &Seen) -> Reply {
    Reply::ok([b'x'; PAGE_BYTES as usize])
}

#[test]
fn the_bill_is_within_five_percent_of_the_wire_with_failed_tries() {
    let Some(proxy) = Tinyproxy::start("me", PASSWORD) else { return };
    for scheme in SCHEMES {
        let tried = Mutex::new(HashSet::new());
        let rig = Rig::new(&proxy, scheme, move |seen| {
            let first = tried.lock().unwrap().insert(seen.uri.to_string());
            match seen.uri.to_string().as_str() {
                "/0" | "/1" | "/2" if first => Reply::status(503).body([b'x'; 10_000]),
                "/3" if first => page(seen).cut_body(),
                "/4" => Reply::status(404).body([b'x'; 10_000]),
                _ => page(seen),
            }
        });
        // At this price, a byte costs 1.
        let price = ["--price-per-gb", "1000000000"];
        let ran = rig.run(PASSWORD, &price).run().exits(1).hides(PASSWORD);
        let summary = ran.json();
        assert_eq!([&summary["done"], &summary["tries"]], [9, 14]);
        let bytes = rig.agrees_with_the_relay(&summary);
        let wasted = summary["bytes_on_failures"].as_u64().unwrap();
        assert!((40_000..=bytes - 9 * PAGE_BYTES).contains(&wasted), "{wasted}");

        let bill = format!("{bytes}.00 at 1000000000.00 per GB (10^9 bytes), {wasted}.00 of it on");
        ran.says(&bill).says(&format!("Proxy: http://***@{}", rig.relay.addr()));
        assert!(rig.job.status(&price).text().contains(&bill));
        for json in [summary, rig.job.status(&[price[0], price[1], "--json"]).json()] {
            assert_eq!(json["cost"], format!("{bytes}.00"));
            assert_eq!(json["cost_on_failures"], format!("{wasted}.00"));
        }
    }
}

#[test]
fn max_bytes_stops_a_run_and_holds_over_resumes() {
    let Some(proxy) = Tinyproxy::start("me", PASSWORD) else { return };
    for scheme in SCHEMES {
        let rig = Rig::new(&proxy, scheme, page);
        let capped = |cap| rig.run(PASSWORD, &["-c", "1", "--max-bytes", cap]).run();
        for (cap, pages) in [("55kB", 2), ("55kB", 2), ("100kB", 4)] {
            let summary = capped(cap).exits(3).says("Raise --max-bytes").json();
            rig.agrees_with_the_relay(&summary);
            assert_eq!(summary["done"], pages);
            assert_eq!(rig.site.seen().len(), pages);
        }
        rig.agrees_with_the_relay(&capped("1MB").exits(0).json());
        assert_eq!(rig.site.seen().len(), 10);
    }
}

#[test]
fn a_wrong_password_stops_a_run_and_appears_nowhere() {
    const WRONG: &str = "wrong-hunter2";
    const AS_SENT: &str = "bWU6d3JvbmctaHVudGVyMg";
    let Some(proxy) = Tinyproxy::start("me", PASSWORD) else { return };
    for scheme in SCHEMES {
        let rig = Rig::new(&proxy, scheme, page);
        let ran = rig.run(WRONG, &[]).run().exits(3).says("user name, password");
        assert_eq!(ran.hides(WRONG).hides(AS_SENT).json()["pending"], 10);
        rig.job.status(&[]).hides(WRONG);
        for file in files_under(&rig.job.path("job")) {
            let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
            assert!(!text.contains(WRONG) && !text.contains(AS_SENT), "{}", file.display());
        }
        assert!(rig.site.seen().is_empty());
        rig.run(PASSWORD, &[]).run().exits(0);
    }
}

#[test]
fn direct_takes_the_environments_proxy_unless_told_otherwise() {
    let [site, ambient, named] =
        ["site", "ambient", "named"].map(|name| Server::script([Reply::ok(name)]));
    let fetch = |flags: &[&str], no_proxy| {
        let mut command = retrywise(&["fetch", &site.url(), "--provider", "direct"]);
        let proxy = format!("me:{PASSWORD}@{}", ambient.addr());
        command.args(flags).env("HTTP_PROXY", proxy).env("NO_PROXY", no_proxy);
        command.run().exits(0).hides(PASSWORD)
    };
    fetch(&[], "").prints("ambient").says("(from HTTP_PROXY)");
    fetch(&[], "127.0.0.1").prints("site").says("except for the hosts in NO_PROXY");
    fetch(&["--no-proxy"], "").prints("site").hides("Proxy");
    fetch(&["--proxy", &named.url()], "127.0.0.1").prints("named");
}

#[test]
fn an_api_takes_neither_the_environments_proxy_nor_a_price_per_gb() {
    let [api, proxy] = ["api", "proxy"].map(|name| Server::script([Reply::ok(name)]));
    let fetch = || crate::harness::against(&api, &["fetch", crate::harness::URL]);
    fetch().env("ALL_PROXY", proxy.url()).run().exits(0).prints("api");
    fetch().args(["--price-per-gb", "3"]).run().exits(2).says("--provider direct");
}

#[test]
fn a_fetch_is_priced_even_if_it_fails() {
    let site = Server::script([Reply::status(404)]);
    let mut command = retrywise(&["fetch", &site.url(), "--provider", "direct", "--json"]);
    let ran = command.args(["--price-per-gb", "1000000000"]).run().exits(1);
    let json = ran.says("per GB (10^9 bytes)").json();
    assert_eq!(json["cost"], format!("{}.00", json["bytes"]));
    assert_eq!(json["cost_on_failures"], json["cost"]);
}
