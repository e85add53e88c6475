//! Routes: what each is sent, when a fetch moves on, what is learned, and the cap over all.

use retrywise_core::Reason::*;
use retrywise_core::*;

use crate::rig::*;

const TWO_VENDORS: &str = "
    [accounts.main]
    provider = 'zenrows'
    price_per_1000 = 0.28
    [accounts.spare]
    provider = 'scraperapi'
    key_variable = 'SPARE_KEY'
    price_per_1000 = 0.5
";

/// Fetches one at a time, on a clock that moves a tenth of a second for each try.
struct Driver {
    rig: Rig,
    engine: Engine<()>,
}

/// How a route answers: with a status, or with a page that is billed and turned down.
type Site<'a> = &'a dyn Fn(&str) -> Option<Reply>;

impl Driver {
    fn new(policy: &str) -> Self {
        let rig = Rig::zenrows(policy);
        Self { engine: Engine::new(&rig.rules), rig }
    }

    fn start(&self, request: Request) -> Result<Fetch, RequestError> {
        Fetch::new(&self.rig.rules, request)
    }

    fn finish(&mut self, mut fetch: Fetch, site: Site<'_>) -> Fetch {
        loop {
            match self.engine.next(&mut fetch, || (), self.rig.now).0 {
                Action::Send(_) => {
                    self.rig.pass(ms(100));
                    let offers = fetch.offers();
                    let mut same = offers.iter().filter(|it| it.account == fetch.account());
                    let offer = same.find(|it| it.terms == fetch.terms()).unwrap();
                    let reply = site(offer.route);
                    let verdict =
                        fetch.judge(reply.as_ref().unwrap_or(&status(200)).outcome(), self.rig.now);
                    let verdict = if reply.is_some() { verdict } else { verdict.reject("shell") };
                    let _ =
                        self.engine.settle(&mut fetch, verdict, &mut self.rig.rng, self.rig.now);
                }
                Action::Wait(hold) => self.rig.pass(hold.wait.unwrap()),
                Action::Stop(_) => return fetch,
            }
        }
    }

    fn get(&mut self, spec: &str, site: Site<'_>) -> Report {
        self.finish(self.start(request(spec)).unwrap(), site).report()
    }

    /// The credits for this many pages, all of which must come.
    fn bill(
        &mut self,
        pages: usize,
        path: impl Fn(usize) -> String,
        site: impl Fn(usize, &str) -> Option<Reply>,
    ) -> u64 {
        let each = (0..pages).map(|n| {
            let fetch =
                self.start(Request::get(format!("https://a/{}", path(n))).unwrap()).unwrap();
            let report = self.finish(fetch, &|route| site(n, route)).report();
            assert_eq!(report.reason(), Success);
            report.cost().credits
        });
        each.sum()
    }
}

fn routes(report: &Report) -> Vec<&str> {
    report.tries().iter().map(|each| &*each.route).collect()
}

/// A site that bills a bad page on every route but those whose names have this in them.
fn needs(part: &str, route: &str) -> Option<Reply> {
    route.contains(part).then(|| status(200))
}

fn sent(provider: Provider, policy: &str, spec: &str) -> Result<String, String> {
    let (rules, request) = (Rig::new(provider, policy).rules, request(spec));
    let fetch = Fetch::new(&rules, request).map_err(|why| why.to_string())?;
    let params = fetch.request().params().iter().map(|(name, value)| format!("{name}={value}"));
    Ok(params.collect::<Vec<_>>().join(" "))
}

#[test]
fn neutral_options_are_put_in_each_providers_words() {
    let asked = "a js_render=true premium_proxy=true proxy_country=DE wait_for=p";
    for (provider, words) in [
        (Provider::ZENROWS, "js_render=true premium_proxy=true proxy_country=DE wait_for=p"),
        (Provider::SCRAPERAPI, "country_code=de premium=true render=true wait_for_selector=p"),
        (Provider::SCRAPINGBEE, "country_code=de premium_proxy=true render_js=true wait_for=p"),
        (Provider::SCRAPEDO, "geoCode=de render=true super=true waitSelector=p"),
    ] {
        assert_eq!(sent(provider, "", asked).as_deref(), Ok(words));
    }
    assert_eq!(sent(Provider::SCRAPINGBEE, "escalate=true", "a").unwrap(), "render_js=false");
    assert!(sent(Provider::SCRAPERAPI, "", "a wait=5").unwrap_err().contains("has no wait"));
}

#[test]
fn a_hosts_options_and_parameters_yield_to_the_requests() {
    let policy = "[hosts.a]; js_render=true; wait=5; params={device='mobile'}";
    assert_eq!(
        sent(Provider::ZENROWS, policy, "a wait=9").unwrap(),
        "device=mobile js_render=true wait=9"
    );
    assert_eq!(sent(Provider::ZENROWS, policy, "b").unwrap(), "");
}

#[test]
fn escalation_climbs_from_the_tier_asked_for_and_only_if_asked() {
    for (policy, spec, climbed) in [
        ("escalate=true", "a", vec!["basic", "js", "premium", "premium-js"]),
        ("escalate=true", "a js_render=true", vec!["js", "premium-js"]),
        ("escalate=true", "a wait=5", vec!["js", "premium-js"]),
        ("escalate=true; hosts.a.route='premium'", "a", vec!["premium", "premium-js"]),
        ("", "a js_render=true", vec!["js"]),
    ] {
        let report = Driver::new(policy).get(spec, &|_| None);
        assert_eq!((routes(&report), report.reason()), (climbed, BadPage), "{policy} {spec}");
    }
}

#[test]
fn a_fetch_moves_on_only_where_that_can_help_and_cannot_pay_twice() {
    for (reply, reason, tries) in [
        (problem(422, "RESP001"), Success, 2),
        (status(504), Success, 4),
        (status(404), Permanent, 1),
        (problem(400, "REQS004"), Permanent, 1),
        (fails(Failure::Reset), MaybeCharged, 1),
        (problem(503, "RESP009"), Retries, 3),
        (problem(402, "AUTH004"), Account, 1),
    ] {
        let site = |route: &str| Some(if route == "basic" { reply.clone() } else { status(200) });
        let report = Driver::new("escalate=true").get("a", &site);
        assert_eq!((report.reason(), report.tries().len()), (reason, tries), "{reply:?}");
    }
}

#[test]
fn a_route_that_cannot_honour_a_parameter_is_skipped() {
    let mut driver = Driver::new(TWO_VENDORS);
    assert_eq!(routes(&driver.get("a js_render=true", &|_| None)), ["main", "spare"]);
    assert_eq!(routes(&driver.get("a device=mobile", &|_| None)), ["main"]);
    let only_spare = Driver::new(&format!("{TWO_VENDORS}[[routes]]; name='x'; account='spare'"));
    assert!(
        only_spare.start(request("a device=mobile")).unwrap_err().to_string().contains("device")
    );
}

#[test]
fn each_host_costs_little_more_than_its_cheapest_tier() {
    for (part, price) in [("", 1), ("js", 5), ("premium", 10), ("premium-js", 25)] {
        let bill = Driver::new("escalate=true").bill(
            1000,
            |n| n.to_string(),
            |_, route| needs(part, route),
        );
        assert!(bill * 100 <= 1000 * price * 104, "{part}: {bill}");
    }
}

#[test]
fn a_host_that_changes_its_mind_is_followed_up_and_down() {
    let site = |n, route: &str| needs(if (300..600).contains(&n) { "premium" } else { "" }, route);
    let bill = Driver::new("escalate=true").bill(1500, |n| n.to_string(), site);
    assert!(bill * 100 <= (1200 + 300 * 10) * 106, "{bill}");
}

#[test]
fn blocks_now_and_then_neither_move_the_host_nor_buy_a_tier_that_does_not_help() {
    let site = |n, route: &str| needs(if n % 5 == 0 { "premium" } else { "" }, route);
    let bill = Driver::new("escalate=true").bill(1000, |n| n.to_string(), site);
    assert!(bill * 100 <= (800 + 200 * 11) * 102, "{bill}");
}

#[test]
fn a_hosts_sections_are_learned_apart() {
    let parts = ["", "js", "premium"];
    let path = |n: usize| format!("section{}/{n}", n % 3);
    let bill = Driver::new("escalate=true").bill(1500, path, |n, route| needs(parts[n % 3], route));
    assert!(bill * 100 <= 500 * (1 + 5 + 10) * 104, "{bill}");
}

#[test]
fn a_later_run_starts_where_the_last_left_off_and_buys_no_route_again() {
    let (mut first, site) = (Driver::new("escalate=true"), |route: &str| needs("premium", route));
    first.bill(10, |n| n.to_string(), |_, route| site(route));
    let learned_route =
        first.finish(first.start(request("a")).unwrap(), &site).learned_route().unwrap();
    assert_eq!(
        (&*learned_route.route, &*learned_route.settings),
        ("premium", "premium_proxy = true\n")
    );

    let resume = |is_bought: fn(&str) -> bool, learned| {
        let mut later = Driver::new("escalate=true");
        let fetch = later.start(request("a")).unwrap().resumed(is_bought, learned);
        routes(&later.finish(fetch, &site).report()).join(" ")
    };
    assert_eq!(resume(|_| false, Some(learned_route.learned)), "premium");
    assert_eq!(resume(|route| route == "basic", None), "js premium");
}

#[test]
fn an_account_with_no_credit_is_left_alone_for_a_minute() {
    let mut driver = Driver::new(TWO_VENDORS);
    let site =
        |route: &str| Some(if route == "main" { problem(402, "AUTH004") } else { status(200) });
    assert_eq!(routes(&driver.get("a", &site)), ["main", "spare"]);
    assert_eq!(routes(&driver.get("b", &site)), ["spare"]);
    driver.rig.pass(secs(60));
    assert_eq!(routes(&driver.get("b", &|_| Some(status(200)))), ["main"]);
}

#[test]
fn an_outage_is_no_reason_to_climb() {
    for down in [problem(503, "RESP009"), status(502)] {
        let site = |at| {
            if (secs(2)..secs(14)).contains(&at) { down.clone() } else { status(200) }
                .after(ms(500))
        };
        let list = ["a", "b", "c", "d", "e"].repeat(100);
        let crawled = Rig::zenrows("escalate=true; concurrency=20").crawl(list, 20, site);
        assert_eq!((crawled.pages, crawled.credits), (500, 500), "{down:?}");
    }
}

#[test]
fn an_outage_that_lasts_ends_a_fetch_in_about_its_time_limit() {
    let site = |_| problem(503, "RESP009").after(ms(500));
    let crawled = Rig::zenrows("escalate=true; concurrency=20").crawl(["a"; 20], 20, site);
    assert!(crawled.pages == 0 && crawled.time < secs(200), "{:?}", crawled.time);
}

#[test]
fn an_outage_fails_over_and_comes_back_with_a_probe() {
    let mut driver = Driver::new(TWO_VENDORS);
    let down =
        |route: &str| Some(if route == "main" { problem(503, "RESP009") } else { status(200) });
    let failed: usize = (0..200).map(|_| driver.get("a", &down).tries().len() - 1).sum();
    assert!((20..50).contains(&failed), "{failed}");
    driver.rig.pass(secs(10));
    assert_eq!(routes(&driver.get("a", &|_| Some(status(200)))), ["main"]);
}

#[test]
fn one_cap_in_money_or_in_credits_covers_all_accounts() {
    for (cap, pages, spent) in
        [("max_cost=0.01", 10 + 14, "0.0098"), ("max_credits=15", 15, "0.0053")]
    {
        let (mut driver, mut reports) = (
            Driver::new(&format!("{cap}\n{TWO_VENDORS}").replace("scraperapi", "zenrows")),
            Vec::new(),
        );
        for n in 0..40 {
            let site = |route: &str| {
                Some(if route == "main" && n >= 10 { status(402) } else { status(200) })
            };
            reports.push(driver.get("a", &site));
        }
        assert_eq!(reports.iter().filter(|it| it.reason() == Success).count(), pages);
        assert_eq!(reports.iter().filter_map(Report::money).sum::<Money>().exact(), spent);
        assert_eq!(driver.engine.usage(driver.rig.now).money.unwrap().exact(), spent);
        assert_eq!(reports[39].reason(), SpendCap);
    }
}

#[test]
fn a_mistake_in_accounts_or_routes_is_refused_with_its_line_and_the_fix() {
    for (text, said) in [
        ("[[routes]]; name='a'; account='mian'", "line 3: there is no account \"mian\""),
        ("[[routes]]; js_render=true", "line 1: a route needs a name"),
        ("[[routes]]; name='a'; [[routes]]; name='a'", "line 4: two routes"),
        ("[[routes]]; name='a'; retries=1", "line 3: \"retries\" does not belong here"),
        ("[routes]; name='a'", "line 1: each route goes under"),
        ("[accounts.a]; price_per_1000=1", "line 1: the account \"a\" needs a provider"),
        ("[accounts.a]; provider='zen'", "line 2: there is no provider"),
        ("[accounts.a]; provider='zenrows'; price_per_1000='$1'", "line 3: price_per_1000"),
        ("[accounts.a]; provider='zenrows'; key_variable='sk-1'", "line 3: give the name"),
        (
            "[accounts.a]; provider='direct'; [[routes]]; name='a'; wait=1",
            "line 5: direct has no wait",
        ),
        ("max_cost=1", "line 1: max_cost needs a price; set price_per_1000"),
        ("max_cost=1; [accounts.a]; provider='zenrows'", "line 2: max_cost needs a price"),
        ("hosts.a.route='js'", "line 1: there is no route \"js\""),
    ] {
        let policy = Policy::from_toml(&text.replace(';', "\n"));
        let error =
            policy.and_then(|it| Rules::new(Provider::ZENROWS, &it)).unwrap_err().to_string();
        assert!(error.starts_with(said), "{error}");
    }
}

#[test]
fn each_account_gets_its_own_key_and_a_missing_one_is_named() {
    let rules = Rig::zenrows(TWO_VENDORS).rules;
    let [main, spare] = rules.named_accounts() else { panic!() };
    let given = Some((Provider::ZENROWS, "mine"));
    let url = |account: &NamedAccount| {
        account.connect(|name| Some(name.into()), given).unwrap().0.wire(&request("a")).url
    };
    assert!(
        url(main).contains("zenrows.com/v1/?apikey=mine&") && url(spare).contains("=SPARE_KEY&")
    );
    assert!(spare.connect(|_| None, given).unwrap_err().to_string().contains("needs SPARE_KEY"));
}

#[test]
fn accounts_and_routes_are_shown_as_a_file_that_gives_them_again() {
    let routes = "[[routes]]; name='x'; account='spare'; js_render=true; params={a='\"1\"'}";
    let shown =
        Rig::zenrows(&format!("{TWO_VENDORS}{routes}; [hosts.a.params]; b=2")).rules.to_toml();
    let again = Rules::new(Provider::ZENROWS, &Policy::from_toml(&shown).unwrap()).unwrap();
    assert_eq!(again.to_toml(), shown);
    assert!(
        shown.contains(r#"params = {"a" = "\"1\""}"#) && shown.contains("SPARE_KEY"),
        "{shown}"
    );
}

#[test]
fn money_is_exact_and_rounded_only_for_people() {
    let price: Money = "0.89".parse().unwrap();
    let cost = Tariff { per_1000: None, per_gb: Some(price) }.of(Cost::new(0, 0, 1234)).unwrap();
    assert_eq!([cost.exact(), cost.to_string()], ["0.00000109826", "0.0000011"]);
    for text in ["", ".", "-1", "$3", "3,50", "1e3", "0.0000000000000001"] {
        assert!(text.parse::<Money>().is_err(), "{text}");
    }
}
