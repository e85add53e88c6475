//! ScraperAPI, from its published docs and answers that others have recorded.

use std::time::Duration;

use super::schema::Adjustment::{self, CappedBy, Costs, MayAdd};
use super::schema::Conflict::{self, Excludes, Needs};
use super::schema::RequestMatcher::{self, Any, On, Site};
use super::schema::Test::{Between, Body, Header, Status};
use super::schema::{
    Api, Forwarding, Headers, Key, ParamSyntax, Profile, Row, Tier, Vocabulary, permanent, success,
    tier, transient,
};
use crate::types::Fault::{Account, Host, Nobody, Provider, Request};
use crate::types::Signal::{BadRequest, Concurrency, Throttle};

const BROWSER: RequestMatcher = Any(&[On("render"), On("screenshot")]);
const PREMIUM: RequestMatcher = On("premium");
const ULTRA: RequestMatcher = On("ultra_premium");
const TARGET_STATUS: &str = "sa-statuscode";

pub(super) static PROFILE: Profile = Profile {
    name: "scraperapi",
    timeout: Duration::from_secs(90),
    api: Some(Api {
        base_url: "https://api.scraperapi.com/",
        key_variable: "SCRAPERAPI_API_KEY",
        key: Key::Query("api_key"),
        params: ParamSyntax { header_prefix: Some("x-sapi-"), ..ParamSyntax::QUERY },
        vocabulary: Vocabulary {
            names: [
                Some("render"),
                Some("premium"),
                Some("country_code"),
                None,
                Some("wait_for_selector"),
            ],
            renders_by_default: false,
        },
        methods: &["GET", "POST", "PUT"],
        forwarding: Forwarding { param: "keep_headers", unless: &[], prefix: None },
        own_limit: Duration::from_secs(70),
    }),
    headers: Headers {
        credits: &["sa-credit-cost"],
        final_url: Some("sa-final-url"),
        ..Headers::NONE
    },
    tiers: TIERS,
    adjustments: ADJUSTMENTS,
    conflicts: CONFLICTS,
    rows: ROWS,
    otherwise: permanent(&[], Provider, "an answer that the API does not document").maybe_charged(),
    passthrough: None,
    extract: None,
};

/// Each worst case has the 10 credits that the API adds, unasked, to get past bot protection.
const TIERS: &[Tier] = &[
    tier(&[ULTRA, BROWSER], 75, 85),
    tier(&[ULTRA], 30, 40),
    tier(&[PREMIUM, BROWSER], 25, 35),
    tier(&[PREMIUM], 10, 20),
    tier(&[BROWSER], 10, 20),
    tier(&[], 1, 11),
];

const ADJUSTMENTS: &[Adjustment] = &[
    Costs(Site(&["amazon", "walmart", "ebay"]), 5),
    Costs(Site(&["google", "bing"]), 25),
    Costs(Site(&["linkedin"]), 30),
    MayAdd(On("screenshot"), 10),
    CappedBy("max_cost", &[]),
];

const CONFLICTS: &[Conflict] = &[
    Excludes(ULTRA, &[PREMIUM, On("keep_headers")]),
    Excludes(On("session_number"), &[PREMIUM, ULTRA]),
    Needs(&[On("wait_for_selector")], &[BROWSER]),
];

const STRONGER_TIER: &str = "Try premium=true or ultra_premium=true.";

const ROWS: &[Row] = &[
    success(&[Between(200, 299)]).charged(),
    permanent(&[Status(&[404])], Nobody, "the page does not exist").charged(),
    permanent(&[Status(&[410])], Nobody, "the page does not exist").maybe_charged(),
    permanent(&[Status(&[400])], Request, "the API refused the URL or a parameter")
        .signal(BadRequest)
        .advise("Check the URL and the parameters."),
    permanent(&[Status(&[401])], Account, "the key was refused")
        .advise("Check the key in SCRAPERAPI_API_KEY."),
    permanent(&[Status(&[403]), Body("max_cost")], Request, "the page costs more than max_cost")
        .advise("Raise max_cost, or ask for a cheaper tier."),
    permanent(&[Status(&[403]), Body("plan does not")], Request, "the plan lacks what this needs")
        .signal(BadRequest)
        .advise("Leave out premium and ultra_premium, or upgrade the plan."),
    permanent(&[Status(&[403]), Header(TARGET_STATUS, &["403"])], Host, "the site refused access")
        .advise(STRONGER_TIER),
    permanent(&[Status(&[403])], Account, "no credit is left")
        .advise("Add credit, or wait for the plan to renew."),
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
    .advise(STRONGER_TIER),
    transient(&[Status(&[500])], Host, "the API could not get the page"),
    transient(&[Between(502, 504)], Provider, "the API is unavailable").maybe_charged(),
];
