//! Reads the malformed JSON that templates write, as search engines do.

use serde_json::{Deserializer, Value};

/// The values in a script. An error that cannot be repaired loses its value and all later values.
pub(super) fn parse(script: &str) -> Vec<Value> {
    if let Ok(value) = serde_json::from_str(script) {
        return vec![value];
    }
    Deserializer::from_slice(&mend(script)).into_iter().map_while(Result::ok).collect()
}

/// Escapes what a string may not hold, and puts null where a value was left out. Drops comments,
/// spare commas, and whatever stands around the values, such as `<![CDATA[` or a semicolon.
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
            (b',' | b'}', _) if json.ends_with(b":") => {
                json.extend(b"null");
                rest
            }
            (b',', _) if matches!(json.last(), Some(b',' | b'[' | b'{')) => after,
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

/// Copies a string whose opening quote has been read, and returns what follows it.
fn mend_string<'a>(mut rest: &'a [u8], json: &mut Vec<u8>) -> &'a [u8] {
    json.push(b'"');
    while let [byte, after @ ..] = rest {
        rest = after;
        match (byte, after) {
            (b'\\', [b'u', ..]) => rest = mend_unicode(after, json),
            (b'\\', [escaped, after @ ..]) if br#""\/bfnrt"#.contains(escaped) => {
                json.extend([b'\\', *escaped]);
                rest = after;
            }
            (b'\\', _) => {}
            (b'"', _) if ends_a_string(after) => break,
            // An unescaped quote inside a string, as in `"A 24" screen"`.
            (b'"', _) => json.extend(br#"\""#),
            (..b' ', _) => json.push(b' '),
            _ => json.push(*byte),
        }
    }
    json.push(b'"');
    rest
}

/// Copies the letter of an escape such as `u00e9`, and returns what follows it. A description that
/// was cut short may end in half of an emoji, which is dropped.
fn mend_unicode<'a>(escape: &'a [u8], json: &mut Vec<u8>) -> &'a [u8] {
    let is_a_letter = |escape: &&[u8]| {
        serde_json::from_slice::<char>(&[br#""\"#, *escape, b"\""].concat()).is_ok()
    };
    let (one, pair) = ("u00e9".len(), r"ud83d\ude00".len());
    match [one, pair].into_iter().filter_map(|length| escape.get(..length)).find(is_a_letter) {
        Some(letter) => {
            json.push(b'\\');
            json.extend(letter);
            &escape[letter.len()..]
        }
        None => escape
            .split_at_checked(one)
            .filter(|(half, _)| half[1..].iter().all(u8::is_ascii_hexdigit))
            .map_or(escape, |(_, after)| after),
    }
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
