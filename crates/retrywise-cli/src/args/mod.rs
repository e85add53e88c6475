//! The groups of flags that commands share.
//!
//! A flag that may hold a secret is taken as plain text and checked afterwards, since clap's own
//! errors repeat the value.

mod fleet;
mod input;
mod links;
mod policy;
mod prices;
mod provider;
mod request;

use std::path::Path;
use std::str::FromStr;
use std::time::{SystemTime, UNIX_EPOCH};

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, CommandFactory};
use retrywise_core::{parse_duration, parse_timestamp};

pub use self::fleet::lost_count;
pub(crate) use self::fleet::{FleetArgs, RecoveryArgs};
pub(crate) use self::input::InputArgs;
pub(crate) use self::links::LinkArgs;
pub(crate) use self::policy::{PolicyArgs, rules_in};
pub(crate) use self::prices::PriceArgs;
pub(crate) use self::provider::{NameOrFile, ProviderArgs, announce_proxy, warn_of_short_timeout};
pub(crate) use self::request::RequestArgs;
use crate::exit::Exit;
use crate::{console, secrets};

/// A count of which zero would allow nothing.
pub(crate) fn at_least_one<T: FromStr + Default + PartialEq>(
    text: &str,
) -> Result<T, &'static str> {
    let count = text.parse().ok().filter(|count| *count != T::default());
    count.ok_or("give a whole number, 1 or more")
}

/// A date or a time, in UTC unless it says otherwise, or how long ago that was.
pub(crate) fn parse_time(text: &str) -> Result<SystemTime, &'static str> {
    let ago = |duration| SystemTime::now().checked_sub(duration).unwrap_or(UNIX_EPOCH);
    let time = parse_timestamp(text).and_then(|time| time.try_into().ok());
    time.or_else(|| parse_duration(text).ok().map(ago)).ok_or(
        "give a duration such as 1d or 36h, a date such as 2027-01-31, or a time such as \
         2027-01-31T02:00+01:00",
    )
}

/// Prints the help, the version or the mistake that ended parsing.
pub(crate) fn explain(mut error: clap::Error) -> Exit {
    if !error.use_stderr() {
        // Help that nobody reads to the end is no failure.
        let _ = error.print();
        return Exit::Success;
    }
    if error.kind() == ErrorKind::UnknownArgument
        && let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidArg)
        && may_be_secret(word)
    {
        let place = crate::arguments().iter().rposition(|each| each == word.as_str());
        let place =
            place.map_or("the word".to_owned(), |at| format!("word {} after retrywise", at + 1));
        let tip = format!(
            "{place} is hidden in case it is a secret; put quotes around a value with spaces"
        );
        error.insert(ContextKind::InvalidArg, ContextValue::String(secrets::BLANK.to_owned()));
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    console::say(error.render().to_string().trim_end());
    Exit::Usage
}

/// A stray word is often the rest of an unquoted cookie, or a proxy without its flag.
fn may_be_secret(word: &str) -> bool {
    let is_a_flag = word.starts_with('-') && !word.contains([' ', ':']);
    // Its secret values are blanked as any URL's are.
    let is_a_page = word.starts_with("http") && word.contains("://") && !word.contains('@');
    command_takes_secrets() && !(is_a_flag || is_a_page || Path::new(word).exists())
}

fn command_takes_secrets() -> bool {
    const FLAGS: [&str; 5] = ["base-url", "fleet", "header", "param", "proxy"];
    let mut command = &crate::Cli::command();
    for word in crate::arguments() {
        command = command.find_subcommand(word).unwrap_or(command);
    }
    command.get_arguments().filter_map(Arg::get_long).any(|flag| FLAGS.contains(&flag))
}
