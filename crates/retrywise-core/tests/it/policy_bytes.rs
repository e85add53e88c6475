//! A policy file, as different editors save it, and at its limits.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use retrywise_core::{Policy, Provider, Rules};

const SAMPLE: &str = include_str!("../../../retrywise/examples/policy.toml");

#[test]
fn every_encoding_and_line_end_gives_the_same_policy() {
    let expected = Policy::from_toml(SAMPLE).unwrap();
    for (mark, end) in [("", "\n"), ("", "\r"), ("\u{feff}", "\r\n")] {
        let text = mark.to_owned() + &SAMPLE.replace('\n', end);
        let marked = format!("\u{feff}{}", SAMPLE.replace('\n', end));
        let wide = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect();
        let legacy = [text.as_bytes(), b"# caf\xe9"].concat();
        for bytes in [text.clone().into(), wide(u16::to_le_bytes), wide(u16::to_be_bytes), legacy] {
            assert_eq!(Policy::from_bytes(&bytes).as_ref(), Ok(&expected));
        }
    }
}

#[test]
fn a_host_in_an_unknown_encoding_is_not_guessed() {
    let message =
        Policy::from_bytes(b"\rhosts.'caf\xe9.test'.retries = 0").unwrap_err().to_string();
    assert!(message.starts_with("line 2") && message.ends_with("as UTF-8"), "{message}");
}

#[test]
fn pasted_text_is_read_or_its_fault_is_named() {
    assert_eq!(Policy::from_toml(&SAMPLE.replace(' ', "\u{a0}")), Policy::from_toml(SAMPLE));
    let message = Policy::from_toml(&format!("```toml\n{SAMPLE}```")).unwrap_err().to_string();
    assert!(message.starts_with("line 1: this is a Markdown fence"), "{message}");
}

#[test]
fn zero_bytes_are_never_read_as_an_empty_policy() {
    for bytes in [&[0; 64][..], b"r\0e\0t\0r\0i\0e\0s\0=\x001\0"] {
        assert!(Policy::from_bytes(bytes).unwrap_err().to_string().ends_with("save it as UTF-8"));
    }
}

fn hosts(count: usize) -> String {
    (0..count).map(|at| format!("[hosts.'h{at}.test']\nretries = {at}\n")).collect()
}

#[test]
fn a_policy_past_a_limit_is_refused_in_a_short_message() {
    let long = "x".repeat(20_000);
    let cases = [
        (" ".repeat(17 << 20), "over 16MiB"),
        (format!("retry_statuses = [{}]", "1,".repeat(1_000_000)), "over 2000000 TOML tokens"),
        ("a.b.c.d.e.f=1\n".repeat(50_001), "over 250000 tables"),
        (format!("jitter = '{long}'"), "line 1: jitter is over the limit of 16KiB"),
        (format!("{long}.a = 1"), "a key is over the limit of 16KiB"),
        (format!("hosts.{long}.retries = 1"), "a host is over the limit of 16KiB"),
        (format!("retry_methods = '{}'\n{}", &long[..16_000], hosts(2200)), "over 32MiB together"),
    ];
    for (text, expected) in cases {
        let rules =
            Policy::from_bytes(text.as_bytes()).and_then(|it| Rules::new(Provider::DIRECT, &it));
        let message = rules.map(drop).unwrap_err().to_string();
        assert!(message.contains(expected) && message.len() < 200, "{message}");
    }
}

#[test]
fn an_error_under_many_hosts_has_its_own_line() {
    let message = Policy::from_toml(&(hosts(20_000) + "retrys = 1")).unwrap_err().to_string();
    assert!(message.starts_with("line 40001: "), "{message}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_file_is_refused_or_gives_rules_that_load_again(
        lines in vec(prop_oneof![
            4 => (
                "(hosts\\.('a.b'|a|'é:1'|'\\*')\\.)?(retries|timeout|floor|multiplier|max_bytes|\
                 retry_statuses|retry_methods|budget|budget\\.ratio|breaker\\.min_park)",
                select(vec![
                    "0", "1", "-1", "0.5", "1e308", "nan", "9223372036854775807", "'none'",
                    "'99999999999999d'", "[]", "[500, [501]]", "{ ratio = 1 }", "1979-05-27",
                ]),
            ).prop_map(|(key, value)| format!("{key} = {value}").into_bytes()),
            1 => vec(any::<u8>(), 0..4),
        ], 0..4),
    ) {
        let rules = |bytes: &[u8]| Rules::new(Provider::DIRECT, &Policy::from_bytes(bytes)?);
        if let Ok(written) = rules(&lines.join(&b'\n')).map(|it| it.to_toml()) {
            let again = rules(written.as_bytes()).unwrap().to_toml();
            // A host that changes nothing is written as an empty table, which sets nothing.
            let is_setting = |line: &&str| line.contains(" = ");
            prop_assert!(again.lines().filter(is_setting).eq(written.lines().filter(is_setting)));
        }
    }
}
