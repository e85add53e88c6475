//! JSON as templates write it, which search engines read all the same.

use serde_json::{Deserializer, Value};

/// The values in a script. A fault that cannot be mended loses the value that has it, and the rest.
pub(super) fn parse(script: &str) -> Vec<Value> {
    if let Ok(value) = serde_json::from_str(script) {
        return vec![value];
    }
    Deserializer::from_slice(&mend(script)).into_iter().map_while(Result::ok).collect()
}

/// Escapes what a string may not hold, and drops comments, commas at an end, and whatever stands
/// around the values, such as `<![CDATA[` or a semicolon.
fn mend(script: &str) -> Vec<u8> {
    let (mut json, mut rest, mut depth) = (Vec::new(), script.as_bytes(), 0_usize);
    while let [byte, after @ ..] = rest {
        rest = match (byte, after) {
            (b'/', [b'*', comment @ ..]) => past(comment, "*/"),
            (b'/', [b'/', comment @ ..]) => past(comment, "\n"),
            (b'<', [b'!', b'[', cdata @ ..]) => past(cdata, "["),
            (b'{' | b'[', _) => {
                depth += 1;
                json.push(*byte);
                after
            }
            _ if depth == 0 || byte.is_ascii_whitespace() => after,
            (b'"', _) => mend_string(after, &mut json),
            (b'}' | b']', _) => {
                depth -= 1;
                json.pop_if(|last| *last == b',');
                json.push(*byte);
                after
            }
            _ => {
                json.push(*byte);
                after
            }
        };
    }
    json
}

/// Copies the string that has begun, and returns what follows it.
fn mend_string<'a>(mut rest: &'a [u8], json: &mut Vec<u8>) -> &'a [u8] {
    json.push(b'"');
    while let [byte, after @ ..] = rest {
        rest = after;
        match (byte, after) {
            (b'\\', [escaped, after @ ..]) if br#""\/bfnrtu"#.contains(escaped) => {
                json.extend([b'\\', *escaped]);
                rest = after;
            }
            (b'\\', _) => {}
            (b'"', _) if ends_a_string(after) => break,
            // As in `"A 24" screen"`.
            (b'"', _) => json.extend(br#"\""#),
            (..b' ', _) => json.push(b' '),
            _ => json.push(*byte),
        }
    }
    json.push(b'"');
    rest
}

fn ends_a_string(after_the_quote: &[u8]) -> bool {
    match after_the_quote.trim_ascii_start() {
        [b',', next @ ..] => !next.trim_ascii_start().first().is_some_and(u8::is_ascii_alphabetic),
        [] | [b':' | b'}' | b']', ..] | [b'/', b'/' | b'*', ..] => true,
        _ => false,
    }
}

fn past<'a>(text: &'a [u8], end: &str) -> &'a [u8] {
    memchr::memmem::find(text, end.as_bytes()).map_or(&[], |at| &text[at + end.len()..])
}
