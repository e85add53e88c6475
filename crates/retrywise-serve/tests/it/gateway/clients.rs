//! What our own client makes of the gateway's own answers, whichever API it stands in for.

use retrywise::{Charge, Client, Policy, Provider, Reason, Report};
use retrywise_serve::gateway;
use retrywise_testkit::{Reply, Server};

use super::{KEY, Running, pages, quick, settings};

fn through(provider: Provider, api: &Server, policy: Policy, has_token: bool) -> Report {
    let mut settings = settings();
    settings.token = has_token.then(|| "0123456789abcdef".parse().unwrap());
    let upstream =
        gateway::client(provider, super::in_memory(policy)).unwrap().base_url(api.base_url());
    let gateway = Running::start(upstream, &settings);
    let client = Client::builder(provider).api_key(KEY).base_url(&gateway.base_url);
    let call = client.policy(quick()).build().unwrap().get("https://shop.test/").send();
    gateway.runtime.block_on(call).unwrap_err().report().unwrap().clone()
}

fn apis() -> impl Iterator<Item = Provider> {
    Provider::ALL.iter().copied().filter(|provider| provider.is_api() && provider.is_plain())
}

#[test]
fn a_try_that_the_gateway_lost_is_maybe_charged() {
    for provider in apis() {
        let api = Server::script([Reply::reset()]);
        let report = through(provider, &api, quick(), false);
        assert_eq!((report.reason(), api.seen().len()), (Reason::MaybeCharged, 1), "{provider}");
        assert!(report.cost().credits_uncertain > 0);
    }
}

#[test]
fn the_gateways_cap_and_its_token_stop_a_client_at_no_cost() {
    for provider in apis() {
        for (policy, has_token) in [(quick().max_credits(0), false), (quick(), true)] {
            let report = through(provider, &pages(), policy, has_token);
            let verdict = report.verdict().unwrap();
            assert_eq!((report.reason(), verdict.charge), (Reason::Account, Charge::No));
            assert!(verdict.meaning.contains("gateway"), "{provider}: {report}");
        }
    }
}
