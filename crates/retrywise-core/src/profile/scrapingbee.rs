//! ScrapingBee's HTML API, from its official clients' source and others' accounts of it.

use std::time::Duration;

use super::schema::Adjustment::{self, Adds, CappedBy, MayAdd, MayCost};
use super::schema::Conflict::{self, Excludes, Needs};
use super::schema::RequestMatcher::{self, Any, Is, Method, NotOff, On};
use super::schema::Test::{Between, Billed, HasHeader, Header, NoCost, Not, Status};
use super::schema::{
    Api, Forwarding, Headers, Key, ParamSyntax, Passthrough, Profile, Row, Tier, Vocabulary,
    permanent, success, tier, transient,
};
use crate::types::Fault::{Account, Host, Nobody, Provider, Request};
use crate::types::Signal::{BadRequest, Concurrency, Throttle};

const BROWSER: RequestMatcher = NotOff("render_js");
const PREMIUM: RequestMatcher = On("premium_proxy");
const STEALTH: RequestMatcher = On("stealth_proxy");
const AUTO: RequestMatcher = Is("mode", "auto");
const TARGET_STATUS: &str = "spb-initial-status-code";

pub(super) static PROFILE: Profile = Profile {
    name: "scrapingbee",
    timeout: Duration::from_secs(170),
    api: Some(Api {
        base_url: "https://app.scrapingbee.com/api/v1",
        key_variable: "SCRAPINGBEE_API_KEY",
        key: Key::Bearer { instead_of: "api_key" },
        params: ParamSyntax::QUERY,
        vocabulary: Vocabulary {
            names: [
                Some("render_js"),
                Some("premium_proxy"),
                Some("country_code"),
                Some("wait"),
                Some("wait_for"),
            ],
            renders_by_default: true,
        },
        methods: &["GET", "POST", "PUT"],
        forwarding: Forwarding {
            param: "forward_headers",
            unless: &[On("forward_headers_pure")],
            prefix: Some("spb-"),
        },
        own_limit: Duration::from_secs(140),
    }),
    headers: Headers {
        credits: &["spb-cost", "spb-auto-cost"],
        request_id: Some("spb-request-id"),
        final_url: Some("spb-resolved-url"),
        ..Headers::NONE
    },
    tiers: TIERS,
    adjustments: ADJUSTMENTS,
    conflicts: CONFLICTS,
    rows: ROWS,
    otherwise: permanent(&[], Provider, "an answer that the API does not document").maybe_charged(),
    passthrough: Some(Passthrough {
        all: On("transparent_status_code"),
        wanted: None,
        // A refusal at the door bears no trace of a fetch.
        own: &[&[Status(&[400, 401, 429]), NoCost, Not(&HasHeader(TARGET_STATUS))]],
    }),
    extract: None,
};

const TIERS: &[Tier] = &[
    tier(&[AUTO], 1, 75),
    tier(&[STEALTH], 75, 75),
    tier(&[PREMIUM, BROWSER], 25, 25),
    tier(&[PREMIUM], 10, 10),
    tier(&[BROWSER], 5, 5),
    tier(&[], 1, 1),
];

const ADJUSTMENTS: &[Adjustment] = &[
    // The cap chooses among tiers. It is not known to cover what follows.
    CappedBy("max_cost", &[AUTO]),
    Adds(Any(&[On("ai_query"), On("ai_extract_rules")]), 5),
    MayAdd(On("custom_google"), 20),
    // Its options are kept in the account, and may be the dearest.
    MayCost(On("scraping_config"), 80),
];

const CONFLICTS: &[Conflict] = &[
    Excludes(AUTO, &[On("render_js"), Is("render_js", "false"), PREMIUM, STEALTH]),
    Excludes(AUTO, &[On("transparent_status_code"), Method("POST"), Method("PUT")]),
    Excludes(On("screenshot_selector"), &[On("screenshot_full_page")]),
    Needs(&[On("max_cost")], &[AUTO]),
    Needs(&[STEALTH, On("js_scenario"), On("screenshot")], &[BROWSER]),
];

const ROWS: &[Row] = &[
    success(&[Between(200, 299)]).charged(),
    permanent(&[Status(&[404, 410])], Nobody, "the page does not exist").charged(),
    // Whatever else was paid for came from the site, and says nothing of the account.
    permanent(&[Billed], Host, "the site gave an error"),
    permanent(&[Status(&[400])], Request, "the API refused the URL or a parameter")
        .signal(BadRequest)
        .advise("Check the URL and the parameters."),
    permanent(&[Status(&[401])], Account, "the key was refused, or no credit is left")
        .advise("Check the key in SCRAPINGBEE_API_KEY, and the account's credit."),
    // This may be one destination alone, so it must not stop a whole run.
    permanent(&[Status(&[403])], Request, "the destination is blocked, or the account is banned")
        .maybe_charged(),
    permanent(&[Status(&[413])], Request, "the file is too large").maybe_charged(),
    transient(&[Status(&[429])], Account, "all of the plan's slots are in use").signal(Concurrency),
    transient(
        &[Status(&[500]), Header(TARGET_STATUS, &["429"])],
        Host,
        "the site asks for fewer requests",
    )
    .signal(Throttle),
    transient(
        &[Status(&[500]), Header(TARGET_STATUS, &["403", "503"])],
        Host,
        "the site refused the API's tries",
    )
    .advise("Try premium_proxy=true or stealth_proxy=true, or mode=auto."),
    transient(&[Status(&[500])], Host, "the API could not get the page"),
    transient(&[Between(502, 504)], Provider, "the API is unavailable").maybe_charged(),
];
