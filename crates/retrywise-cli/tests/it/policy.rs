//! `policy show` and `policy explain`.

use retrywise::json;

use crate::harness::{Ran, Run, retrywise};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../retrywise/examples/policy.toml");

fn policy(line: &str, more: &[&str]) -> Ran {
    retrywise(&["policy"]).args(line.split(' ')).args(more).env_remove("ZENROWS_API_KEY").run()
}

#[test]
fn what_is_shown_loads_back_to_the_same_rules() {
    let shown = policy("show --policy", &[SAMPLE]).exits(0).text();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &shown).unwrap();
    policy("show --policy", &[file.path().to_str().unwrap()]).exits(0).prints(shown);
}

#[test]
fn a_host_gets_its_own_worst_case() {
    let shown = policy("show --js-render --policy", &[SAMPLE]).exits(0).text();
    let (overall, host) = shown.split_once("[hosts.").unwrap();
    for line in ["retry 4: 250ms to 8s\n", "in time: 290s", "in cost: 5 credits"] {
        assert!(overall.contains(line), "{overall}");
    }
    assert!(host.contains("in time: 200s") && !host.contains("Wait before"), "{host}");
}

#[test]
fn the_worst_case_follows_the_settings() {
    let cases = [
        ("--js-render --set retry_uncertain=true", "in cost: 15 credits"),
        ("--js-render --set retry_uncertain=true --max-credits 12", "in cost: 10 credits"),
        ("--time-limit none", "in time: 11m"),
        ("--time-limit none --provider direct", "as long as Retry-After asks"),
        ("--retries 4294967295", "each later retry: 250ms to 30s"),
    ];
    for (flags, line) in cases {
        let shown = policy(&format!("show {flags}"), &[]).exits(0).text();
        assert!(shown.contains(line), "{flags}: {shown}");
    }
}

#[test]
fn an_explanation_gives_what_a_call_does() {
    let cases = [
        ("503", "wait", json!([0.25, 1.0])),
        ("503 --retry-after 60", "wait", json!([30.0, 30.0])),
        ("200 --rate 1/m", "hold", json!({"cause": "host_paced", "wait": [60.0, 60.0]})),
        (
            "429 --provider direct --rate 1/m",
            "hold",
            json!({"cause": "host_paused", "wait": [0.0, 1.0]}),
        ),
        ("503 --retry-after 60", "hold", json!({"cause": "host_paused", "wait": [30.0, 30.0]})),
        ("503 --retry-after 1m --provider direct", "wait", json!([60.0, 66.0])),
        ("503 --retry-after 170 --provider direct", "wait", json!([170.0, null])),
        ("503 --answer-header Retry-After:3600 --provider direct", "reason", json!("time_limit")),
        ("503 --provider direct -X POST", "reason", json!("permanent")),
        ("503 --cost 5", "credits", json!(5)),
        ("503 --cost 5", "action", json!("stop")),
        ("503 --cost 5", "why", json!("it was charged, and another try would pay again")),
        ("503 --max-credits 0", "reason", json!("spend_cap")),
        ("503", "bulk", json!("next_pass")),
        ("429", "bulk", json!("requeued")),
        ("401", "bulk_stops", json!(true)),
        ("422 --code RESP001", "fault", json!("host")),
        (r#"422 --answer-body {"code":"RESP001"}"#, "code", json!("RESP001")),
        ("read-timeout", "reason", json!("maybe_charged")),
        ("read-timeout", "bulk", json!("uncertain")),
    ];
    for (line, field, expected) in cases {
        let explained = policy(&format!("explain {line} --json"), &[]).exits(0).json();
        assert_eq!(explained[field], expected, "{line}: {explained}");
    }
}

#[test]
fn an_explanation_follows_the_hosts_settings() {
    let text = policy("explain 503 --url www.fragile.example --policy", &[SAMPLE]).exits(0).text();
    assert!(text.contains("stop with retries") && text.contains("exhausted"), "{text}");
}

#[test]
fn an_unknown_outcome_lists_the_valid_ones() {
    policy("explain slow", &[]).exits(2).says("read-timeout, reset").prints("");
}
