//! A policy file, as different editors save it.

use retrywise_core::Policy;

const SAMPLE: &str = include_str!("../../../retrywise/examples/policy.toml");

#[test]
fn every_encoding_and_line_end_gives_the_same_policy() {
    let expected = Policy::from_toml(SAMPLE).unwrap();
    for (mark, end) in [("", "\n"), ("", "\r"), ("\u{feff}", "\r\n")] {
        let text = mark.to_owned() + &SAMPLE.replace('\n', end);
        let wide = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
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
