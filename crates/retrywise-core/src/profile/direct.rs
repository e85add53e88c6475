//! A target's own answers. The APIs use this table too, for a status that they pass through.

use std::time::Duration;

use super::schema::Test::{Between, Code, Status};
use super::schema::{Headers, Profile, Row, permanent, success, transient};
use crate::types::Fault::{Account, Host, Nobody, Request};
use crate::types::Signal::Throttle;

pub(crate) static PROFILE: Profile = Profile {
    name: "direct",
    timeout: Duration::from_secs(60),
    api: None,
    headers: Headers::NONE,
    tiers: &[],
    adjustments: &[],
    conflicts: &[],
    rows: ROWS,
    otherwise: permanent(&[], Request, "the site refused the request"),
    passthrough: None,
    extract: None,
};

const ROWS: &[Row] = &[
    success(&[Between(100, 399)]),
    permanent(&[Status(&[404, 410])], Nobody, "the page does not exist"),
    permanent(&[Status(&[403])], Host, "the site refused access")
        .advise("If this is a block, a proxy or a scraping API may get past it."),
    permanent(&[Status(&[407])], Account, "the proxy refused its credentials")
        .advise("Check the proxy's user name, password and remaining traffic."),
    permanent(&[Status(&[429]), Code(&["insufficient_quota"])], Account, "the quota is spent")
        .advise("Add credit, or wait for the quota to renew."),
    transient(&[Status(&[429])], Host, "the site asks for fewer requests").signal(Throttle),
    transient(&[Status(&[408])], Host, "the site timed out"),
    transient(&[Status(&[502, 503, 504])], Host, "the site is unavailable"),
    permanent(&[Between(500, 999)], Host, "the site failed"),
];
