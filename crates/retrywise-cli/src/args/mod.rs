//! The groups of flags that commands share.
//!
//! A flag that may hold a secret is taken as plain text and checked afterwards, since clap's own
//! errors repeat the value.

mod fleet;
mod input;
mod policy;
mod prices;
mod provider;
mod request;

use std::str::FromStr;

use clap::error::{ContextKind, ContextValue, ErrorKind};

pub(crate) use self::fleet::{FleetArgs, RecoveryArgs};
pub(crate) use self::input::InputArgs;
pub(crate) use self::policy::PolicyArgs;
pub(crate) use self::prices::PriceArgs;
pub(crate) use self::provider::{
    NameOrFile, ProviderArgs, announce_proxy, dialect, warn_of_short_timeout,
};
pub(crate) use self::request::{RequestArgs, RequestParts};
use crate::exit::Exit;
use crate::{console, secrets};

/// A count of which zero would allow nothing.
pub(crate) fn at_least_one<T: FromStr + Default + PartialEq>(
    text: &str,
) -> Result<T, &'static str> {
    let count = text.parse().ok().filter(|count| *count != T::default());
    count.ok_or("give a whole number, 1 or more")
}

/// Prints the help, the version or the mistake that ended parsing.
pub(crate) fn explain(mut error: clap::Error) -> Exit {
    if !error.use_stderr() {
        // Help that nobody reads to the end is no failure.
        let _ = error.print();
        return Exit::Success;
    }
    if error.kind() == ErrorKind::UnknownArgument && !names_a_flag(&error) {
        // A stray word is often the rest of an unquoted cookie, or a proxy without its flag.
        let tip =
            "put quotes around a value with spaces; the word is hidden in case it is a secret";
        error.insert(ContextKind::InvalidArg, ContextValue::String(secrets::BLANK.to_owned()));
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    console::say(error.render().to_string().trim_end());
    Exit::Usage
}

fn names_a_flag(error: &clap::Error) -> bool {
    matches!(
        error.get(ContextKind::InvalidArg),
        Some(ContextValue::String(word)) if word.starts_with('-') && !word.contains([' ', ':'])
    )
}
