//! A site that says when its rate limit ends.

use retrywise_core::Reason::*;
use retrywise_core::*;

use crate::rig::*;

/// 1,700,000,000 in Unix time.
const SENT: &str = "Tue, 14 Nov 2023 22:13:20 GMT";

type Headers = &'static [(&'static str, &'static str)];

/// Each says that the limit ends in 20 s.
const FORMS: [Headers; 13] = [
    &[("retry-after", "20")],
    &[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1700000020")],
    &[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1700000020000")],
    &[("x-ratelimit-remaining", "0.0"), ("x-ratelimit-reset", "20")],
    &[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset-after", "20.0")],
    &[("x-rate-limit-remaining", "0"), ("x-rate-limit-reset", "Tue, 14 Nov 2023 22:13:40 GMT")],
    &[("x-ratelimit-remaining-requests", "0"), ("x-ratelimit-reset-requests", "20s")],
    &[("ratelimit-remaining", "0"), ("ratelimit-reset", "20")],
    &[("ratelimit", "limit=10, remaining=0, reset=20")],
    &[("ratelimit", r#""day";r=5;t=900, "minute";r=0;t=20, "second";r=0;t=1"#)],
    &[("ratelimit", r#""default";r=0;t=50"#), ("retry-after", "20")],
    &[("spb-retry-after", "20")],
    &[("zr-x-ratelimit-remaining", "0"), ("zr-x-ratelimit-reset", "20")],
];

fn answer(code: u16, headers: Headers) -> Reply {
    let dated = status(code).header("date", SENT);
    headers.iter().fold(dated, |reply, (name, value)| reply.header(name, value))
}

#[test]
fn every_form_is_waited_out_under_a_403_a_429_or_a_503() {
    for (headers, code) in
        FORMS.into_iter().flat_map(|form| [403, 429, 503].map(|code| (form, code)))
    {
        let report = Rig::direct("").run("a", &[answer(code, headers), status(200)]);
        assert_eq!(summary(&report), (Success, 2, 0, 0), "{code} {headers:?}");
        assert_eq!(report.tries()[0].verdict.retry_after, Some(secs(20)), "{code} {headers:?}");
    }
}

#[test]
fn a_403_that_names_no_spent_limit_is_still_a_block() {
    let cases: [Headers; 5] = [
        &[("retry-after", "0")],
        &[("x-ratelimit-remaining", "7"), ("x-ratelimit-reset", "20")],
        &[("x-ratelimit-reset", "20")],
        &[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "soon")],
        &[("ratelimit", r#""day";r=5;t=900"#), ("ratelimit-policy", r#""day";q=0;w=60"#)],
    ];
    for headers in cases {
        let report = Rig::direct("").run("a", &[answer(403, headers), status(200)]);
        assert_eq!(summary(&report), (Permanent, 1, 0, 0), "{headers:?}");
    }
}

#[test]
fn the_last_request_of_a_quota_keeps_its_own_verdict() {
    for (code, reason) in [(200, Success), (404, Permanent), (400, Permanent)] {
        let report = Rig::direct("").run("a", &[answer(code, FORMS[1])]);
        assert_eq!(summary(&report), (reason, 1, 0, 0));
    }
}

#[test]
fn a_reset_that_has_just_passed_is_a_limit_with_the_usual_wait() {
    let passed =
        answer(403, &[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1699999999")]);
    let report = Rig::direct("").run("a", &[passed, status(200)]);
    assert_eq!(summary(&report), (Success, 2, 0, 0));
    assert!(waits(&report)[0] <= secs(1));
}

#[test]
fn the_limit_pauses_the_host_and_a_post_that_met_it_is_sent_again() {
    let mut rig = Rig::direct("");
    let mut call = rig.send("a POST");
    assert!(rig.settle(&mut call, &answer(403, FORMS[1])).is_ok());
    assert!(rig.hold("a").1 >= Some(secs(20)));
    assert!(rig.try_send("b", Turn::Alone).is_some());
}

#[test]
fn through_an_api_only_a_sites_free_403_is_sent_again() {
    let run = |policy, spec, first: Reply| {
        summary(&Rig::zenrows(policy).run(spec, &[first, status(200).credits(1)]))
    };
    let (passed_on, limited) = ("a original_status=true", || answer(403, FORMS[12]));
    assert_eq!(run("", passed_on, limited().credits(0)), (Success, 2, 1, 0));
    assert_eq!(run("", passed_on, limited().credits(1)), (Permanent, 1, 1, 0));
    assert_eq!(run("", "a", problem(422, "RESP001").retry_after(20)), (Permanent, 1, 0, 0));
    assert_eq!(run("preset='sdk'", passed_on, limited().credits(0)), (Permanent, 1, 0, 0));
}
