//! Scrape.do, from its published docs and its official client's.

use std::time::Duration;

use super::schema::Adjustment::{self, MayCost};
use super::schema::Conflict::{self, Excludes, Needs};
use super::schema::RequestMatcher::{self, On, Site};
use super::schema::Test::{Between, Billed, HasHeader, Not, Status};
use super::schema::{
    Api, Forwarding, Headers, Key, ParamSyntax, Passthrough, Profile, Row, Tier, Vocabulary,
    permanent, success, tier, transient,
};
use crate::types::Fault::{Account, Host, Nobody, Provider, Request};
use crate::types::Signal::{BadRequest, Concurrency};

const BROWSER: RequestMatcher = On("render");
const PREMIUM: RequestMatcher = On("super");
const EXTRA_HEADERS: RequestMatcher = On("extraHeaders");
const FORWARD_HEADERS: RequestMatcher = On("forwardHeaders");
const SCREENSHOT: RequestMatcher = On("screenShot");
const FULL_SCREENSHOT: RequestMatcher = On("fullScreenShot");
const PART_SCREENSHOT: RequestMatcher = On("particularScreenShot");

pub(super) static PROFILE: Profile = Profile {
    name: "scrapedo",
    // The API's `timeout` parameter can raise its own limit to 120 s.
    timeout: Duration::from_secs(130),
    api: Some(Api {
        base_url: "https://api.scrape.do/",
        key_variable: "SCRAPEDO_API_KEY",
        key: Key::Query("token"),
        params: ParamSyntax { ignores_case: true, ..ParamSyntax::QUERY },
        vocabulary: Vocabulary {
            names: [
                Some("render"),
                Some("super"),
                Some("geoCode"),
                Some("customWait"),
                Some("waitSelector"),
            ],
            renders_by_default: false,
        },
        methods: &["GET", "POST", "PUT", "PATCH", "DELETE"],
        forwarding: Forwarding {
            param: "customHeaders",
            unless: &[EXTRA_HEADERS, FORWARD_HEADERS],
            prefix: None,
        },
        own_limit: Duration::from_secs(60),
    }),
    headers: Headers {
        credits: &["scrape.do-request-cost"],
        request_id: Some("scrape.do-request-id"),
        final_url: Some("scrape.do-resolved-url"),
        ..Headers::NONE
    },
    tiers: TIERS,
    adjustments: ADJUSTMENTS,
    conflicts: CONFLICTS,
    rows: ROWS,
    otherwise: permanent(&[], Provider, "an answer that the API does not document").maybe_charged(),
    passthrough: Some(Passthrough {
        all: On("transparentResponse"),
        wanted: None,
        own: &[&[Not(&Billed), Not(&HasHeader("scrape.do-initial-status-code"))]],
    }),
    extract: None,
};

/// For some domains the API turns `render` and `super` on by itself, and bills them.
const TIERS: &[Tier] = &[
    tier(&[PREMIUM, BROWSER], 25, 25),
    tier(&[PREMIUM], 10, 25),
    tier(&[BROWSER], 5, 25),
    tier(&[], 1, 25),
];

/// The sites whose own price is above every tier's.
const ADJUSTMENTS: &[Adjustment] = &[
    MayCost(Site(&["linkedin"]), 30),
    MayCost(Site(&["aircanada", "jd"]), 75),
    MayCost(Site(&["shopee"]), 100),
    MayCost(Site(&["cineworld", "sainsburys"]), 200),
];

const CONFLICTS: &[Conflict] = &[
    Excludes(On("customHeaders"), &[EXTRA_HEADERS, FORWARD_HEADERS]),
    Excludes(EXTRA_HEADERS, &[FORWARD_HEADERS]),
    Excludes(On("regionalGeoCode"), &[On("geoCode")]),
    Excludes(On("retryTimeout"), &[BROWSER]),
    Excludes(SCREENSHOT, &[FULL_SCREENSHOT, PART_SCREENSHOT]),
    Excludes(PART_SCREENSHOT, &[FULL_SCREENSHOT, On("playWithBrowser")]),
    Needs(&[On("regionalGeoCode"), On("zipCode")], &[PREMIUM]),
    Needs(&[On("zipCode")], &[On("geoCode")]),
    Needs(
        &[
            SCREENSHOT,
            FULL_SCREENSHOT,
            PART_SCREENSHOT,
            On("showFrames"),
            On("showWebsocketRequests"),
        ],
        &[On("returnJSON")],
    ),
];

const ROWS: &[Row] = &[
    success(&[Between(200, 299)]).charged(),
    permanent(&[Status(&[404, 410])], Nobody, "the page does not exist").charged(),
    // The cost says who answered: what was billed is the site's own.
    success(&[Billed, Between(300, 399)]),
    permanent(&[Billed, Status(&[403, 429])], Host, "the site refused access")
        .advise("Try super=true."),
    permanent(&[Billed, Between(400, 499)], Request, "the site refused the request"),
    permanent(&[Billed], Host, "the site failed"),
    permanent(&[Status(&[400])], Request, "the API refused the URL or a parameter")
        .signal(BadRequest)
        .advise("Check the URL and the parameters."),
    permanent(&[Status(&[401, 403])], Account, "the key was refused, or no credit is left")
        .advise("Check the key in SCRAPEDO_API_KEY, and the account's credit."),
    transient(&[Status(&[429])], Account, "all of the plan's slots are in use").signal(Concurrency),
    transient(&[Status(&[502])], Host, "the API could not get the page"),
    transient(&[Status(&[503, 504, 520, 521, 522, 523, 524])], Provider, "the API is unavailable"),
    permanent(&[Status(&[510])], Request, "the API took the try for cancelled"),
];
