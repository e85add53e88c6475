//! What each answer and failure means, and what the policy does with it.

use retrywise_core::Reason::*;
use retrywise_core::*;

use crate::rig::*;

#[test]
fn each_zenrows_error_has_its_fault_tries_and_bill() {
    let account = (Account, 1, 0, 0);
    let (free, charged, unclear) =
        ((Permanent, 1, 0, 0), (Permanent, 1, 1, 0), (Permanent, 1, 0, 1));
    let retried = (Retries, 3, 0, 0);
    let table = [
        (401, "AUTH001 AUTH002 AUTH003", Fault::Account, account),
        (402, "AUTH004 AUTH005 AUTH010 AUTH011 AUTH012 AUTH013 AUTH014", Fault::Account, account),
        (403, "AUTH009 BLK0001", Fault::Account, account),
        (429, "AUTH006 AUTH008 bare", Fault::Account, retried),
        (429, "insufficient_quota", Fault::Account, account),
        (400, "REQS001 REQS002 RESP008", Fault::Host, free),
        (400, "REQS004 REQS006 RESP004", Fault::Request, free),
        (405, "REQS005", Fault::Request, free),
        (403, "REQS007 REQS008", Fault::Request, free),
        (422, "RESP001 blocked_document", Fault::Host, free),
        (422, "no_data_extracted", Fault::Request, free),
        (404, "RESP002", Fault::Nobody, charged),
        (410, "bare", Fault::Nobody, charged),
        (404, "RESP007", Fault::Host, unclear),
        (413, "RESP005", Fault::Request, unclear),
        (424, "RESP006", Fault::Host, free),
        (500, "ERR0000 ERR0001", Fault::Provider, free),
        (502, "RESP003", Fault::Provider, retried),
        (503, "RESP009", Fault::Provider, retried),
        (504, "CTX0002 bare", Fault::Host, retried),
        (502, "bare", Fault::Host, retried),
        (503, "bare", Fault::Host, retried),
        (302, "bare", Fault::Provider, free),
        // The status of these is not documented.
        (499, "AUTH007 REQS003 CTX0001", Fault::Provider, unclear),
    ];
    for (http, codes, fault, expected) in table {
        for code in codes.split(' ') {
            let reply = if code == "bare" { status(http) } else { problem(http, code) };
            for spec in ["a", "a POST", "a PUT"] {
                let report = Rig::zenrows("").run(spec, &[reply.clone().retry_after(1)]);
                let verdict = report.verdict().unwrap();
                assert_eq!((summary(&report), verdict.fault), (expected, fault), "{http} {code}");
                assert_eq!(verdict.code.as_deref().unwrap_or("bare"), code);
            }
        }
    }
}

#[test]
fn a_failure_is_resent_only_where_that_can_neither_pay_nor_act_twice() {
    use Failure::*;
    let table: [(&[Failure], _, _, _); 4] = [
        (&[Dns, Refused, ConnectTimeout, Handshake, ProxyUnreachable], (Retries, 3, 0, 0), 4, 4),
        (&[ReadTimeout, Reset, CutBody], (MaybeCharged, 1, 0, 1), 4, 1),
        (&[Malformed, Certificate, ProxyRefused(403)], (Permanent, 1, 0, 0), 1, 1),
        (&[TooLarge, Undecodable, Redirects], (Permanent, 1, 0, 1), 1, 1),
    ];
    for (failures, through_api, gets, posts) in table {
        for &failure in failures {
            let replies = [fails(failure)];
            assert_eq!(summary(&Rig::zenrows("").run("a", &replies)), through_api, "{failure}");
            let tries = ["a", "a POST"].map(|it| Rig::direct("").run(it, &replies).tries().len());
            assert_eq!(tries, [gets, posts], "{failure}");
        }
    }
}

#[test]
fn standard_retries_five_statuses_and_a_post_only_on_429() {
    for code in 400..600 {
        let retried = [408, 429, 502, 503, 504].contains(&code);
        let tries =
            ["a", "a POST"].map(|it| Rig::direct("").run(it, &[status(code)]).tries().len());
        assert_eq!(tries, [retried, code == 429].map(|it| if it { 4 } else { 1 }), "{code}");
    }
}

#[test]
fn an_idempotency_key_makes_a_post_repeatable() {
    let (mut rig, mut post) = (Rig::direct(""), request("a POST"));
    post.add_header("Idempotency-Key", b"abc").unwrap();
    let replies = [status(503), fails(Failure::Reset), status(200)];
    assert_eq!(summary(&rig.finish(&mut rig.fetch(post.clone()), &replies)), (Success, 3, 0, 0));
}

#[test]
fn a_redirected_post_was_acted_on_whatever_came_after() {
    for reply in [status(429), fails(Failure::Refused)] {
        let mut rig = Rig::direct("");
        let mut call = rig.send("a POST");
        let verdict = call.judge(reply.outcome().redirected(true), rig.now);
        assert_eq!(rig.settle_as(&mut call, verdict), Err(Permanent));
    }
}

#[test]
fn each_tier_has_its_price() {
    let tiers = [
        ("a js_render=false", 1, 0),
        ("a js_render=true", 5, 0),
        ("a premium_proxy=true", 10, 0),
        ("a js_render=true premium_proxy=true", 25, 0),
        ("a mode=auto", 1, 24),
        ("a mode=auto proxy_country=de", 10, 15),
    ];
    for (spec, least, unsure) in tiers {
        assert_eq!(
            summary(&Rig::zenrows("").run(spec, &[status(200)])),
            (Success, 1, least, unsure)
        );
    }
}

#[test]
fn a_reported_cost_overrides_the_table() {
    let cases = [
        (status(503).credits(5), (Permanent, 1, 5, 0)),
        (status(503).header("x-request-cost", "0.001"), (Permanent, 1, 1, 0)),
        (status(404).credits(0), (Permanent, 1, 0, 0)),
        (status(200).credits(7).then(Failure::CutBody), (MaybeCharged, 1, 7, 0)),
        (status(200).credits(0).then(Failure::CutBody), (MaybeCharged, 1, 0, 1)),
    ];
    for (reply, expected) in cases {
        assert_eq!(summary(&Rig::zenrows("").run("a", &[reply])), expected);
    }
}

#[test]
fn the_users_lists_amend_the_table_but_never_resend_what_was_charged() {
    let cases = [
        ("retry_statuses=[422]", 422, (Retries, 3, 0, 0)),
        ("retry_statuses=[404]", 404, (Permanent, 1, 1, 0)),
        ("retry_statuses=[404]; free_statuses=[404]", 404, (Retries, 3, 0, 0)),
        ("final_statuses=[429]", 429, (Permanent, 1, 0, 0)),
        ("charged_statuses=[503]", 503, (Permanent, 1, 1, 0)),
    ];
    for (policy, code, expected) in cases {
        assert_eq!(summary(&Rig::zenrows(policy).run("a", &[status(code)])), expected, "{policy}");
    }
}

#[test]
fn a_passed_through_status_is_retried_only_when_shown_to_be_free() {
    let (original, allowed) = ("a original_status=true", "a allowed_status_codes=404,503");
    let cases = [
        (original, status(503), (MaybeCharged, 1, 0, 1)),
        (original, status(429), (MaybeCharged, 1, 0, 1)),
        (original, problem(503, "RESP001"), (MaybeCharged, 1, 0, 1)),
        (original, status(401), (Permanent, 1, 0, 1)),
        (original, status(503).credits(0), (Retries, 3, 0, 0)),
        (original, problem(503, "RESP009"), (Retries, 3, 0, 0)),
        (original, problem(429, "AUTH006"), (Retries, 3, 0, 0)),
        (original, problem(422, "blocked_document"), (Permanent, 1, 0, 0)),
        (allowed, status(503), (Success, 1, 1, 0)),
        (allowed, status(503).credits(0), (Retries, 3, 0, 0)),
        (allowed, status(502), (Retries, 3, 0, 0)),
    ];
    for (at, (spec, reply, expected)) in cases.into_iter().enumerate() {
        assert_eq!(summary(&Rig::zenrows("").run(spec, &[reply])), expected, "case {at}");
    }
}

#[test]
fn a_targets_own_error_code_is_not_taken_for_the_apis() {
    for code in ["E503", "HTTP503", "ERR42", "insufficient_quota"] {
        let report = Rig::zenrows("").run("a original_status=true", &[problem(503, code)]);
        assert_eq!(summary(&report), (MaybeCharged, 1, 0, 1), "{code}");
    }
}

#[test]
fn extract_falls_back_once_to_autoparse_after_its_retries() {
    for refusal in [problem(403, "REQS007"), problem(402, "AUTH010")] {
        let (mut rig, mut extract) = (Rig::zenrows(""), request("a extract_fields=title"));
        Provider::ZENROWS.extract(&mut extract, "auto").unwrap();
        let replies = [status(503), refusal];
        let first = rig.finish(&mut rig.fetch(extract.clone()), &replies);
        let fallback = Provider::ZENROWS.fallback(&extract, &first).unwrap();
        assert_eq!(fallback, request("a autoparse=true mode=auto"));
        assert_eq!(Provider::ZENROWS.fallback(&fallback, &first), None);

        let mut rig = Rig::zenrows("");
        let mut fetch = rig.fetch(extract).with_fallback(true);
        let both = rig.finish(&mut fetch, &[&replies[..], &[status(200).credits(5)]].concat());
        assert_eq!((summary(&both), both.fell_back()), ((Success, 3, 5, 0), true));
    }
}

#[test]
fn other_modes_and_other_refusals_have_no_fallback() {
    let cases = [
        ("a extract=native", problem(403, "REQS007")),
        ("a extract=auto", problem(402, "AUTH004")),
    ];
    for (spec, reply) in cases {
        let report = Rig::zenrows("").run(spec, &[reply]);
        assert_eq!(Provider::ZENROWS.fallback(&request(spec), &report), None);
    }
}

#[test]
fn what_the_api_would_refuse_is_refused_unsent() {
    let rules = Rig::zenrows("").rules;
    let refused = ["mode=auto js_render=true", "proxy_country=de", "wait=5", "apikey=k", "DELETE"];
    for spec in refused {
        assert!(rules.check(&request(&format!("a {spec}"))).is_err(), "{spec}");
    }
    assert_eq!(rules.check(&request("a mode=auto wait=5 proxy_country=de unknown=1")), Ok(()));
}

#[test]
fn a_key_is_blanked_as_written_and_as_a_query_has_it() {
    let endpoint = Endpoint::new(Provider::ZENROWS, Some("ab+cd/ef="), None).unwrap();
    assert_eq!(&*endpoint.redact(b"ab+cd/ef= ab%2Bcd%2Fef%3D"), b"********* ***************");
}

#[test]
fn another_address_is_another_account() {
    let at = |url| Endpoint::new(Provider::ZENROWS, Some("key"), url).unwrap().account_secret(None);
    assert_eq!([at(None), at(Provider::ZENROWS.base_url())], ["key", "key"]);
    assert_ne!(at(None), at(Some("http://127.0.0.1:1/v1/")));
    assert_ne!(at(Some("http://127.0.0.1:2/v1/")), at(Some("http://127.0.0.1:1/v1/")));
}
