//! Makes requests that were set aside pending again.

use std::path::Path;

use retrywise_core::{Failure, Reason, Rules};
use rusqlite::Connection;

use super::lost;
use super::status::IS_EXCUSED;
use crate::error::Error;
use crate::state::State;

/// Each word is a state, a reason, a code, a status or `lost`. Returns how many they name.
pub(super) fn resend(
    db: &Connection,
    folder: Option<&Path>,
    words: &[String],
) -> Result<u64, Error> {
    // A missing page is an answer, which only its own status or code buys again.
    let is_named = format!(
        "(?1 IN (code, CAST(status AS TEXT)) OR ?1 IN (state, reason) AND NOT {IS_EXCUSED})"
    );
    let mut resent = 0;
    for word in words.iter().map(|word| word.trim()) {
        if word == "lost" {
            resent += folder.map_or(Ok(0), |folder| lost::resend(db, folder))?;
            continue;
        }
        let update = format!(
            "UPDATE requests SET state = 'pending', passes = 0, reached = 0, reason = NULL,
                 ended = NULL
             WHERE state IN ('rejected', 'exhausted', 'uncertain') AND {is_named}"
        );
        let named = db.execute(&update, [word])?;
        let select = "SELECT 1 FROM requests WHERE ? IN (code, refresh_failure ->> 'code')";
        let was_seen = || db.prepare(select)?.exists([word]);
        if named == 0 && !could_name_any(word) && !was_seen()? {
            return Err(Error::UnknownResend(word.to_owned()));
        }
        resent += named as u64;
    }
    Ok(resent)
}

/// A command that runs every day must not fail on a day when its word names no request.
fn could_name_any(word: &str) -> bool {
    let is_a_status_or_an_apis_code = word.contains(|it: char| it.is_ascii_digit() || it == ':');
    is_a_status_or_an_apis_code
        || State::SET_ASIDE.iter().any(|state| state.name() == word)
        || Reason::named(word).is_some_and(|reason| reason != Reason::Success)
        || Failure::named(word).is_some()
        || Rules::is_page_check(word)
}
