//! No input causes a panic, and no secret is shown.

use http::{HeaderMap, HeaderValue};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use retrywise_core::*;

use crate::rig::*;

#[test]
fn secrets_are_absent_from_debug_output_and_reports() {
    let mut request = Request::get("https://me:CANARY@a/?api_key=CANARY").unwrap();
    request.add_header("cookie", b"CANARY").unwrap();
    request.set_param("token", "CANARY");
    request.set_body("CANARY");
    let endpoint = Endpoint::new(Provider::ZENROWS, Some("CANARY-KEY"), None).unwrap();
    let mut rig = Rig::zenrows("");
    let mut call = rig.fetch(request.clone());
    let report = rig.finish(&mut call, &[fails(Failure::Refused)]);
    let errors = (Request::get("ftp://me:CANARY@a/"), request.add_header("cookie", b"CANARY\n"));
    let json = serde_json::to_string(&report).unwrap();
    let state = (&request, request.headers(), &endpoint, &call, &rig.table, errors);
    assert!(!format!("{state:?} {report} {json}").contains("CANARY"));
    assert_eq!(&*endpoint.redact(b"bad key CANARY-KEY"), b"bad key **********");
}

const HEADERS: &[&str] = &[
    "retry-after",
    "date",
    "x-request-credits",
    "x-request-cost",
    "concurrency-limit",
    "concurrency-remaining",
];
const HEADER_VALUE: &str =
    "[0-9]{1,40}|[-0-9.,e ]{0,12}|Sun, [0-9]{2} Nov [0-9]{4} [0-9:]{8} GMT|\\PC{0,12}";
const JSON: &str = r#"\{"(code|error)":("\PC{0,9}"|1|\[\])\}"#;
const TEXT: &str = "(\\PC|[\\[\\]{}=.'\n]|hosts|retries){0,30}";
const VALUE: &str =
    "[0-9]{1,2}|[0-9]{9,19}|'[0-9.]{1,25}(ms|d|%|TB)?'|'none'|true|false|\\[50[0-9]\\]";

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn any_answer_is_judged_and_settled(
        code in prop_oneof![any::<u16>(), select(&[200u16, 429, 503][..])],
        lines in vec((select(HEADERS), HEADER_VALUE), 0..6),
        body in prop_oneof![vec(any::<u8>(), 0..40), JSON.prop_map(String::into_bytes)],
    ) {
        let mut headers = HeaderMap::new();
        for (name, value) in lines {
            headers.append(name, HeaderValue::from_bytes(value.as_bytes()).unwrap());
        }
        for mut rig in [Rig::zenrows(""), Rig::direct("")] {
            let mut call = rig.send("a original_status=true");
            let verdict = call.judge(Outcome::answer(code, &headers, &body), rig.now);
let _ = rig.settle_as(&mut call, verdict);
            let report = rig.finish(&mut call, &[status(200)]);
            prop_assert!(report.tries().len() <= 2 && !report.to_string().is_empty());
            prop_assert_eq!(rig.usage().in_flight, 0);
        }
    }

    #[test]
    fn any_text_is_a_policy_or_an_error_with_its_line(text in TEXT) {
        if let Err(error) = Policy::from_toml(&text) {
            prop_assert!(error.to_string().starts_with("line "), "{}", error);
        }
    }

    #[test]
    fn any_settings_run_and_are_written_back(settings in vec((any::<Index>(), VALUE), 0..60)) {
        let defaults = Rig::zenrows("").rules.to_toml();
        let keys: Vec<_> = defaults.lines().filter_map(|line| line.split(' ').next()).collect();
        let layers = settings.iter().map(|(key, value)| format!("{} = {value}", key.get(&keys)));
        let layers = layers.filter_map(|line| Policy::from_toml(&line).ok());
        let policy = layers.fold(Policy::default(), Policy::over);
        if let Ok(rules) = Rules::new(Provider::ZENROWS, &policy) {
            let reread = Policy::from_toml(&rules.to_toml())?;
            prop_assert_eq!(Rules::new(Provider::ZENROWS, &reread)?.to_toml(), rules.to_toml());
            // `limits.url` may be shorter than any URL.
            let Ok(mut fetch) = Fetch::verbatim(&rules, request("a")) else { return Ok(()) };
            let mut rig = Rig { table: RecordTable::new(&rules), rules, ..Rig::zenrows("") };
            let replies = [status(503), status(503).retry_after(5), status(200)];
            let report = rig.finish(&mut fetch, &replies);
            prop_assert!(report.tries().len() <= 3 || report.tries()[2].verdict.is_bad_page());
        }
    }
}
