//! The answers that our own gateway gives in an API's place. The API's table would misread them.

use super::schema::Test::{Code, Status};
use super::schema::{Row, permanent, transient};
use crate::types::Fault::{Account, Host, Provider, Request};
use crate::types::Signal::BadRequest;

/// Each of the gateway's codes starts with this.
pub(crate) const CODE_PREFIX: &str = "retrywise_";

pub(crate) const ROWS: &[Row] = &[
    transient(&[Code(&["retrywise_maybe_charged"])], Provider, "the gateway's try got no answer")
        .maybe_charged(),
    permanent(&[Code(&["retrywise_spend_cap"])], Account, "the gateway is at its spend cap")
        .advise("Raise the gateway's cap to go on."),
    permanent(
        &[Code(&["retrywise_offline"])],
        Request,
        "the gateway is offline, and lacks the page",
    ),
    transient(&[Code(&["retrywise_parked"])], Host, "the gateway has parked the host or the API"),
    transient(&[Status(&[408, 502, 503])], Provider, "the gateway could not send it just now"),
    permanent(&[Status(&[401, 403, 404, 421])], Account, "the gateway refuses this client")
        .advise("Check the base URL, with the gateway's token if it has one."),
];

pub(crate) const OTHERWISE: Row =
    permanent(&[], Request, "the gateway refused the request").signal(BadRequest);
