//! The command that is running, in a form that is safe to store and to paste again.

use std::ffi::OsString;

use retrywise_core::secrets::{blank_address, blank_url};

use crate::secrets::{self, BLANK};
use crate::show;

const FOR_ONE_RUN: [&str; 2] = ["--resend", "--fleet-spent"];

/// An argument as it was typed, and as it may be stored.
pub(crate) struct Secret<'a> {
    typed: &'a str,
    blanked: String,
}

impl<'a> Secret<'a> {
    /// All of it is secret.
    pub(crate) fn whole(typed: &'a str) -> Self {
        Self { typed, blanked: BLANK.to_owned() }
    }

    /// What follows the first `separator` is secret.
    pub(crate) fn value(typed: &'a str, separator: char) -> Self {
        let name = typed.split_inclusive(separator).next().unwrap_or_default();
        Self { typed, blanked: format!("{name}{BLANK}") }
    }

    /// A server's address. Its login is secret whatever it holds, and so is a gateway's token.
    pub(crate) fn address(typed: &'a str) -> Self {
        Self { typed, blanked: blank_address(typed) }
    }

    /// A page's URL, with its login and its secret query values.
    pub(crate) fn url(typed: &'a str) -> Self {
        Self { typed, blanked: blank_url(typed) }
    }

    /// Whether it was pasted from a stored command, blanks and all.
    pub(crate) fn is_blank(&self) -> bool {
        self.typed.contains(BLANK) && self.typed.replace(' ', "") == self.blanked
    }

    /// The word blanked, if it is this argument, alone or joined to its flag.
    fn blank(&self, word: &str) -> Option<String> {
        let flag =
            word.strip_suffix(self.typed).filter(|it| it.is_empty() || it.starts_with('-'))?;
        Some(format!("{flag}{}", self.blanked))
    }
}

/// This process's command, without the flags that hold for one run, and with its secrets blanked.
pub(crate) fn this_one(secrets: &[Secret<'_>]) -> String {
    repeatable(crate::arguments().iter().cloned(), secrets)
}

fn repeatable(mut arguments: impl Iterator<Item = OsString>, secrets: &[Secret<'_>]) -> String {
    let mut words = vec!["retrywise".to_owned()];
    while let Some(word) = arguments.next() {
        match word.into_string() {
            Ok(word) if FOR_ONE_RUN.contains(&&*word) => drop(arguments.next()),
            Ok(word) if word.split_once('=').is_some_and(|it| FOR_ONE_RUN.contains(&it.0)) => {}
            Ok(word) if word == "--accept-loss" => {}
            Ok(word) => {
                let blanked = secrets.iter().find_map(|secret| secret.blank(&word)).unwrap_or(word);
                words.push(quoted(&secrets::blank(&blanked)));
            }
            // Only a path can be other than text.
            Err(path) => words.push(in_octal(path.as_encoded_bytes())),
        }
    }
    words.join(" ")
}

/// One word for a POSIX shell, which is also safe to print.
pub(crate) fn quoted(word: &str) -> String {
    if !word.is_empty() && word.bytes().all(is_plain) {
        word.to_owned()
    } else if word.contains(show::steers) {
        in_octal(word.as_bytes())
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// `$'…'` would be shorter, but not every `sh` has it.
fn in_octal(word: &[u8]) -> String {
    let spell = |&byte: &u8| match is_plain(byte) || b" *".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!(r"\0{byte:03o}"),
    };
    format!(r#""$(printf %b '{}')""#, word.iter().map(spell).collect::<String>())
}

fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_./:=,+@%".contains(&byte)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(arguments: &[&str], secrets: &[Secret<'_>]) -> String {
        repeatable(arguments.iter().map(OsString::from), secrets)
    }

    #[test]
    fn a_resend_is_not_repeated() {
        let arguments = ["run", "it's.txt", "--resend", "uncertain", "--resend=rejected", "-q"];
        assert_eq!(stored(&arguments, &[]), r"retrywise run 'it'\''s.txt' -q");
    }

    #[test]
    fn a_header_keeps_its_name_and_a_body_nothing() {
        let secrets = [Secret::value("Cookie: hush", ':'), Secret::whole("pin=hush")];
        let command = stored(&["-H", "Cookie: hush", "--data=pin=hush"], &secrets);
        assert_eq!(command, "retrywise -H 'Cookie:***' '--data=***'");
    }

    #[test]
    fn an_address_keeps_all_but_its_login_and_token() {
        for (typed, blanked) in [
            ("http://me:a b/c#d@e@proxy:1", "http://***@proxy:1"),
            ("me:hush@proxy:1", "***@proxy:1"),
            ("http://gateway/t/hush/v1/", "http://gateway/t/***/v1/"),
        ] {
            let command = stored(&[&format!("--flag={typed}")], &[Secret::address(typed)]);
            assert_eq!(command, format!("retrywise '--flag={blanked}'"));
            assert!(Secret::address(blanked).is_blank() && !Secret::address(typed).is_blank());
        }
    }
}
