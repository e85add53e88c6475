//! The command that is running, in a form that is safe to store and to paste again.

use std::env;

use crate::secrets;

/// This process's command, without `--resend`, and with these arguments' secrets blanked.
pub(crate) fn this_one(secret_arguments: &[&str]) -> String {
    let arguments = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    repeatable(arguments, secret_arguments)
}

fn repeatable(mut arguments: impl Iterator<Item = String>, secret_arguments: &[&str]) -> String {
    let mut words = vec!["retrywise".to_owned()];
    while let Some(word) = arguments.next() {
        if word == "--resend" {
            arguments.next();
        } else if !word.starts_with("--resend=") {
            words.push(quoted(&secrets::blank(&without(&word, secret_arguments))));
        }
    }
    words.join(" ")
}

/// Blanks a secret argument, given alone or joined to its flag. A header keeps its name.
fn without(word: &str, secret_arguments: &[&str]) -> String {
    let blanked = secret_arguments.iter().find_map(|secret| {
        let flag = word.strip_suffix(secret).filter(|it| it.is_empty() || it.starts_with('-'))?;
        let is_a_name =
            |name: &&str| name.chars().all(|it| it.is_ascii_alphanumeric() || it == '-');
        let name = secret.split_once(':').map(|(name, _)| name).filter(is_a_name);
        Some(format!(
            "{flag}{}{}",
            name.map(|it| format!("{it}: ")).unwrap_or_default(),
            secrets::BLANK
        ))
    });
    blanked.unwrap_or_else(|| word.to_owned())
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

    fn stored(arguments: &[&str], secrets: &[&str]) -> String {
        repeatable(arguments.iter().map(|&word| word.to_owned()), secrets)
    }

    #[test]
    fn a_resend_is_not_repeated() {
        let arguments = ["run", "it's.txt", "--resend", "uncertain", "--resend=rejected", "-q"];
        assert_eq!(stored(&arguments, &[]), r"retrywise run 'it'\''s.txt' -q");
    }

    #[test]
    fn headers_bodies_and_logins_are_blanked() {
        let arguments = ["-H", "Cookie: hush", "--data=pin=hush", "--proxy", "http://a:hush@b:1"];
        let command = stored(&arguments, &["Cookie: hush", "pin=hush"]);
        assert!(command.contains("-H 'Cookie: ") && !command.contains("hush"), "{command}");
    }
}
