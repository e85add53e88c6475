//! The command that is running, in a form that is safe to store and to paste again.

use std::env;

use retrywise_core::secrets::blank_address;

use crate::secrets::{self, BLANK};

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

/// This process's command, without `--resend`, and with its secrets blanked.
pub(crate) fn this_one(secrets: &[Secret<'_>]) -> String {
    let arguments = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    repeatable(arguments, secrets)
}

fn repeatable(mut arguments: impl Iterator<Item = String>, secrets: &[Secret<'_>]) -> String {
    let mut words = vec!["retrywise".to_owned()];
    while let Some(word) = arguments.next() {
        if word == "--resend" {
            arguments.next();
        } else if !word.starts_with("--resend=") {
            let blanked = secrets.iter().find_map(|secret| secret.blank(&word)).unwrap_or(word);
            words.push(quoted(&secrets::blank(&blanked)));
        }
    }
    words.join(" ")
}

/// One word for a POSIX shell.
pub(crate) fn quoted(word: &str) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_./:=,+@%".contains(it);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(arguments: &[&str], secrets: &[Secret<'_>]) -> String {
        repeatable(arguments.iter().map(|&word| word.to_owned()), secrets)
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
