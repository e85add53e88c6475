//! Calendar months, counts over several periods, caps in bytes, and an account's own caps.

use retrywise_core::*;

use crate::rig::*;

fn at(time: &str) -> Time {
    Time::at(secs(time.parse::<jiff::Timestamp>().unwrap().as_second() as u64))
}

fn day(date: &str) -> Time {
    at(&format!("{date}T00:00:00Z"))
}

/// Buys pages until a cap ends a call.
fn buy_all(rig: &mut Rig) -> usize {
    std::iter::repeat_with(|| rig.run("a", &[status(200)]).reason())
        .take_while(|&reason| reason == Reason::Success)
        .count()
}

#[test]
fn a_month_starts_on_its_day_or_on_the_last_of_a_shorter_month() {
    for (renews_on, now, start, end) in [
        (1, "2027-12-31T23:59:59Z", "2027-12-01", "2028-01-01"),
        (17, "2027-01-16T23:59:59Z", "2026-12-17", "2027-01-17"),
        (17, "2027-01-17T00:00:00Z", "2027-01-17", "2027-02-17"),
        (31, "2027-02-27T12:00:00Z", "2027-01-31", "2027-02-28"),
        (31, "2027-02-28T00:00:00Z", "2027-02-28", "2027-03-31"),
        (30, "2028-02-29T12:00:00Z", "2028-02-29", "2028-03-30"),
    ] {
        assert_eq!(Period::Month(renews_on).around(at(now)), day(start)..day(end), "{now}");
    }
}

#[test]
fn a_monthly_cap_starts_afresh_on_its_day() {
    let mut rig = Rig::zenrows("max_credits=3; spend.renews_on=17; spend.period='month'");
    let bought = ["2027-01-20", "2027-02-16", "2027-02-17", "2027-03-16"].map(|date| {
        rig.now = day(date);
        buy_all(&mut rig)
    });
    assert_eq!(bought, [3, 0, 3, 0]);
}

#[test]
fn a_period_that_could_be_misread_is_refused() {
    for (policy, words) in [
        ("spend.period='1M'", "For a calendar month, write \"month\""),
        ("spend.period='monthly'", "For a calendar month, write \"month\""),
        ("spend.renews_on=32", "from 1 to 31"),
        ("spend.period='30d'\nspend.renews_on=17", "add spend.period = \"month\""),
        ("[accounts.a]\nprovider='zenrows'\nspend.renews_on=17", "add spend.period = \"month\""),
        ("[accounts.a]\nprovider='zenrows'\nmax_cost=5", "max_cost needs a price"),
        ("ledger=false", "write \"auto\" or \"none\""),
    ] {
        let rules =
            Policy::from_toml(policy).and_then(|policy| Rules::new(Provider::ZENROWS, &policy));
        let error = rules.unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_shorter_period_resets_no_other_count() {
    let mut rig = Rig::zenrows("max_credits=100; spend.period='month'");
    let (monthly, daily) =
        (rig.rules.clone(), Rig::zenrows("max_credits=30; spend.period='1d'").rules);
    let for_good = Rig::zenrows("max_credits=150").rules;
    let mut buy = |rules: &Rules, date, most| {
        (rig.rules, rig.now) = (rules.clone(), day(date));
        (0..most).take_while(|_| rig.run("a", &[status(200)]).reason() == Reason::Success).count()
    };
    assert_eq!(buy(&monthly, "2027-01-01", 10), 10);
    assert_eq!([buy(&daily, "2027-01-01", 99), buy(&daily, "2027-01-02", 99)], [20, 30]);
    assert_eq!(buy(&monthly, "2027-01-03", 99), 40);
    // The month has turned while only the daily cap was in use.
    assert_eq!(buy(&daily, "2027-02-01", 25), 25);
    assert_eq!([buy(&for_good, "2027-02-02", 99), buy(&monthly, "2027-02-02", 99)], [25, 50]);
}

#[test]
fn a_count_from_before_there_were_several_goes_on_in_its_period() {
    let mut rig = Rig::zenrows("max_credits=5; spend.period='1d'");
    let mut record = serde_json::to_value(AccountRecord::default()).unwrap();
    record["spent"]["credits"] = 3.into();
    record["period_ends"] = serde_json::to_value(day("2027-01-02")).unwrap();
    (*rig.table.account(), rig.now) = (serde_json::from_value(record).unwrap(), day("2027-01-01"));
    assert_eq!(buy_all(&mut rig), 2);
    rig.now = day("2027-01-02");
    assert_eq!(buy_all(&mut rig), 5);
}

#[test]
fn a_cap_in_bytes_reserves_the_size_of_the_latest_pages() {
    for cap in ["max_bytes='22MB'", "max_cost=0.044; price_per_gb=2"] {
        let mut rig = Rig::direct(cap);
        let mut rounds = Vec::new();
        while let calls @ [_, ..] = &mut rig.fill("a", Turn::Alone)[..] {
            rounds.push(calls.len());
            for call in calls {
                let mut verdict = call.judge(status(200).outcome(), rig.now);
                verdict.cost.bytes = 5_000_000;
                rig.table.account().spend(verdict.cost);
                assert_eq!(rig.settle_as(call, verdict), Err(Reason::Success));
            }
        }
        assert_eq!((rounds, rig.usage().spent.bytes), (vec![3, 1], 20_000_000), "{cap}");
        assert_eq!(rig.run("a", &[status(200)]).reason(), Reason::SpendCap);
    }
}

#[test]
fn a_try_that_outgrows_its_share_of_a_cap_goes_again_only_if_its_page_fits() {
    for (length, fits) in [(90_000, true), (200_000, false)] {
        let mut rig = Rig::direct("max_bytes='101kB'; retries=0; concurrency=10");
        let mut first = rig.send("a");
        let mut verdict = first.judge(status(200).outcome(), rig.now);
        verdict.cost.bytes = 1000;
        rig.table.account().spend(verdict.cost);
        assert_eq!(rig.settle_as(&mut first, verdict), Err(Reason::Success));

        let mut call = rig.send("a");
        assert_eq!(call.max_wire_bytes(), 1000 + 99_000 / 10);
        let headers = [(http::header::CONTENT_LENGTH, length.into())].into_iter().collect();
        let verdict =
            call.judge(Outcome::failure(Failure::TooLarge, Some((200, &headers))), rig.now);
        assert!(rig.settle_as(&mut call, verdict).is_ok());
        match rig.next(&mut call, Turn::Alone) {
            Action::Send(_) => assert!(fits && call.max_wire_bytes() >= 90_000),
            action => assert!(!fits && action == Action::Stop(Reason::SpendCap)),
        }
        assert!(rig.try_send("b", Turn::Alone).is_some(), "it keeps out no small page");
    }
    let mut api = Rig::zenrows("max_bytes='1kB'");
    assert_eq!(api.send("a").max_wire_bytes(), 128 << 20, "a paid page is read");
}

#[test]
fn small_pages_take_nothing_off_what_a_large_one_has_reserved() {
    let mut rig = Rig::direct("max_bytes='5MB'");
    let buy_a_small_page = |rig: &mut Rig| {
        let mut call = rig.send("a");
        let mut verdict = call.judge(status(200).outcome(), rig.now);
        verdict.cost.bytes = 1000;
        assert_eq!(rig.settle_as(&mut call, verdict), Err(Reason::Success));
    };
    buy_a_small_page(&mut rig);
    let headers = [(http::header::CONTENT_LENGTH, 3_000_000.into())].into_iter().collect();
    let [mut first, mut second] = [(); 2].map(|()| {
        let mut call = rig.send("a");
        let verdict =
            call.judge(Outcome::failure(Failure::TooLarge, Some((200, &headers))), rig.now);
        assert!(rig.settle_as(&mut call, verdict).is_ok());
        call
    });
    assert!(matches!(rig.next(&mut first, Turn::Alone), Action::Send(_)));
    (0..20).for_each(|_| buy_a_small_page(&mut rig));
    assert!(matches!(
        rig.next(&mut second, Turn::Alone),
        Action::Wait(Hold { cause: Cause::Spend, .. })
    ));
}

#[test]
fn a_clock_that_was_far_ahead_has_not_renewed_the_month() {
    let mut rig = Rig::zenrows("max_credits=5; spend.period='month'");
    rig.now = day("2027-01-02");
    rig.repeat(3, "a", &status(200));
    rig.now = day("2027-03-10");
    rig.repeat(1, "a", &status(200));
    rig.now = day("2027-01-03");
    assert_eq!(buy_all(&mut rig), 1);
    rig.now = day("2027-02-01");
    assert_eq!(buy_all(&mut rig), 5);
}

#[test]
fn fetches_move_on_from_an_account_at_its_own_cap_and_come_back() {
    let policy = "max_credits = 7\n\
        [accounts.plan]\nprovider = 'zenrows'\nmax_credits = 2\nspend.period = '1d'\n\
        [accounts.spare]\nprovider = 'zenrows'\nkey_variable = 'SPARE'\nmax_credits = 4";
    let rules = Rules::new(Provider::ZENROWS, &Policy::from_toml(policy).unwrap()).unwrap();
    let again =
        Rules::new(Provider::ZENROWS, &Policy::from_toml(&rules.to_toml()).unwrap()).unwrap();
    assert_eq!(again.to_toml(), rules.to_toml());
    let mut engine = Engine::new(&rules);
    let mut buy_all = |now| {
        let buy = || {
            let mut fetch = Fetch::new(&rules, request("a")).unwrap();
            let Action::Send(_) = engine.next(&mut fetch, || (), now).0 else {
                assert_eq!(fetch.reason(), Some(Reason::SpendCap));
                return None;
            };
            let verdict = fetch.judge(status(200).outcome(), now);
            let _ = engine.settle(&mut fetch, verdict, &mut rng(1), now);
            Some(fetch.route().to_owned())
        };
        std::iter::from_fn(buy).collect::<Vec<_>>()
    };
    assert_eq!(buy_all(day("2027-01-01")), ["plan", "plan", "spare", "spare", "spare", "spare"]);
    assert_eq!(buy_all(day("2027-01-02")), ["plan"], "the cap over both still holds");
    let usages: Vec<_> = engine.usages(day("2027-01-02")).collect();
    assert_eq!(
        Cap::list(&rules.caps(&usages, day("2027-01-02"))),
        "7 of max_credits = 7 is spent; \
         1 of max_credits = 2 is spent on the account \"plan\", until 2027-01-03T00:00:00Z; \
         4 of max_credits = 4 is spent on the account \"spare\""
    );
}

#[test]
fn a_vendors_count_is_read_as_its_profile_says() {
    let now = day("2027-03-11");
    let read = |provider: Provider, answer: &str| provider.balance(answer.as_bytes(), now);
    let bee = r#"{"max_api_credit":1000,"used_api_credit":"110","renewal_subscription_date":"2027-03-31T10:05:58.134716"}"#;
    let bee = read(Provider::SCRAPINGBEE, bee).unwrap();
    assert_eq!(
        (bee.left, bee.since, bee.pace(now)),
        (Some(890), Some(day("2027-02-28")), Some(10.0))
    );

    let caps = r#"[{"remaining_credits":70},{"unavailable":true},{"remaining_credits":30}]"#;
    let zenrows =
        format!(r#"{{"usage_credits":120,"credit_limit":100,"api_key":{{"caps":{caps}}}}}"#);
    let zenrows = read(Provider::ZENROWS, &zenrows).unwrap();
    assert_eq!((zenrows.left, zenrows.key_left, zenrows.pace(now)), (Some(0), Some(30), None));

    let topped_up =
        read(Provider::FIRECRAWL, r#"{"data":{"remainingCredits":900,"planCredits":500}}"#)
            .unwrap();
    assert_eq!((topped_up.left, topped_up.used), (Some(900), None));
    assert!(
        read(Provider::SCRAPEDO, r#"{"IsActive":false,"RemainingMonthlyRequest":0}"#)
            .unwrap()
            .is_inactive
    );
    let zyte = |results| {
        read(Provider::ZYTE, &format!(r#"{{"results":{results}}}"#))
            .unwrap()
            .money_used
            .unwrap()
            .exact()
    };
    assert_eq!(
        [zyte("[]"), zyte(r#"[{"cost_microusd_total":"584773.00"}]"#)],
        ["0.00", "0.584773"]
    );
    for answer in ["<html>", "{}", r#"{"usage_credits":null,"credit_limit":5}"#] {
        assert_eq!(read(Provider::ZENROWS, answer), None, "{answer}");
    }
}

#[test]
fn with_another_base_url_the_count_is_asked_for_nowhere_else() {
    let url = |base_url| {
        let endpoint = Endpoint::new(Provider::ZYTE, Some("key"), base_url).unwrap();
        endpoint.for_the_count(|_| Some("7".to_owned())).unwrap().0.url
    };
    assert_eq!(url(None), "https://zyte-api-stats.zyte.com/api/stats?organization_id=7");
    assert_eq!(
        url(Some("http://127.0.0.1:9/v1/extract")),
        "http://127.0.0.1:9/api/stats?organization_id=7"
    );
}
