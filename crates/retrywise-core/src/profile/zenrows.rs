//! ZenRows Fetch and Extract, from its published docs and its official clients' source.

use std::time::Duration;

use super::schema::Conflict::{self, Excludes, Needs};
use super::schema::RequestMatcher::{self, Is, On};
use super::schema::Test::{Between, Billed, Body, Code, CodeLike, Extracting, Not, Status};
use super::schema::{
    Api, Extract, Fallback, Forwarding, Headers, Key, ParamSyntax, Passthrough, Profile, Row, Test,
    Tier, Vocabulary, permanent, success, tier, transient,
};
use crate::types::Fault::{Account, Host, Nobody, Provider, Request};
use crate::types::Signal::{BadRequest, Concurrency, DomainRefused};

const BROWSER: RequestMatcher = On("js_render");
const PREMIUM: RequestMatcher = On("premium_proxy");
const AUTO: RequestMatcher = Is("mode", "auto");

/// A target has error codes too, so only these shapes are taken for the API's.
const OWN_CODE: Test = CodeLike(&[
    "AUTH###",
    "REQS###",
    "RESP###",
    "BLK####",
    "CTX####",
    "ERR####",
    "no_data_extracted",
    "blocked_document",
]);
/// Only relays what the target said. Its status is 422 when nothing was passed through.
const RELAYED: Test = Code(&["RESP001"]);

pub(super) static PROFILE: Profile = Profile {
    name: "zenrows",
    timeout: Duration::from_secs(200),
    api: Some(Api {
        base_url: "https://api.zenrows.com/v1/",
        key_variable: "ZENROWS_API_KEY",
        // Not the X-API-Key header: with custom_headers that would reach the target.
        key: Key::Query("apikey"),
        params: ParamSyntax::QUERY,
        vocabulary: Vocabulary {
            names: [
                Some("js_render"),
                Some("premium_proxy"),
                Some("proxy_country"),
                Some("wait"),
                Some("wait_for"),
            ],
            renders_by_default: false,
        },
        methods: &["GET", "POST", "PUT"],
        forwarding: Forwarding { param: "custom_headers", unless: &[], prefix: None },
        own_limit: Duration::from_secs(180),
    }),
    headers: Headers {
        credits: &["x-request-credits"],
        money: Some("x-request-cost"),
        slots_limit: Some("concurrency-limit"),
        slots_remaining: Some("concurrency-remaining"),
        request_id: Some("x-request-id"),
        final_url: Some("zr-final-url"),
    },
    tiers: TIERS,
    adjustments: &[],
    conflicts: CONFLICTS,
    rows: ROWS,
    otherwise: permanent(&[], Provider, "an answer that the API does not document").maybe_charged(),
    passthrough: Some(Passthrough {
        all: On("original_status"),
        wanted: Some("allowed_status_codes"),
        own: &[&[OWN_CODE, Not(&RELAYED)], &[RELAYED, Status(&[422])]],
    }),
    extract: Some(Extract {
        param: "extract",
        tier_chosen: &[BROWSER, PREMIUM, On("mode")],
        choose_tier: ("mode", "auto"),
        fallback: Fallback {
            from: Is("extract", "auto"),
            codes: &["REQS007", "AUTH010"],
            remove: &["extract", "extract_fields"],
            add: ("autoparse", "true"),
        },
    }),
};

const TIERS: &[Tier] = &[
    tier(&[AUTO, On("proxy_country")], 10, 25),
    tier(&[AUTO], 1, 25),
    tier(&[BROWSER, PREMIUM], 25, 25),
    tier(&[PREMIUM], 10, 10),
    tier(&[BROWSER], 5, 5),
    tier(&[], 1, 1),
];

const CONFLICTS: &[Conflict] = &[
    Excludes(AUTO, &[BROWSER, PREMIUM]),
    Excludes(On("outputs"), &[On("response_type")]),
    Needs(&[On("proxy_country")], &[PREMIUM, AUTO]),
    Needs(&[Is("response_type", "pdf")], &[BROWSER]),
    Needs(
        &[On("wait"), On("wait_for"), On("js_instructions"), On("json_response"), On("screenshot")],
        &[BROWSER, AUTO],
    ),
];

const STRONGER_TIER: &str = "Try js_render=true and premium_proxy=true, or mode=auto.";
const CHECK_KEY: &str = "Check the key in ZENROWS_API_KEY.";

/// A target's 404 has a code; the API's own has only its status.
const NO_SUCH_ROUTE: &[Test] =
    &[Status(&[404]), Body(r#""status":404"#), Not(&Billed), Not(&CodeLike(&["RESP###"]))];

const ROWS: &[Row] = &[
    success(&[Between(200, 299)]).charged(),
    // Extract's refusals come first: here AUTH010 is about the domain, not the plan.
    permanent(&[Code(&["REQS007", "AUTH010"]), Extracting], Request, "Extract does not serve this")
        .advise("Prepare the domain for Extract, or use autoparse or css_extractor."),
    // The account.
    permanent(&[Code(&["AUTH004", "AUTH014", "insufficient_quota"])], Account, "no credit is left")
        .advise("Add credit, or raise the key's own cap."),
    permanent(&[Code(&["AUTH005"])], Account, "the key has expired").advise(CHECK_KEY),
    permanent(&[Code(&["AUTH009"])], Account, "the account's email is not verified")
        .advise("Verify it in the ZenRows dashboard."),
    permanent(&[Code(&["BLK0001"])], Account, "this address is banned for too many bad requests")
        .advise("Wait some minutes before you send anything more."),
    permanent(&[Status(&[401])], Account, "the key was refused").advise(CHECK_KEY),
    permanent(&[Status(&[402])], Account, "the plan does not cover this request")
        .advise("Check the subscription in the ZenRows dashboard."),
    transient(&[Status(&[429])], Account, "all of the plan's slots are in use").signal(Concurrency),
    // Like a wrong key, a wrong address fails every request.
    permanent(NO_SUCH_ROUTE, Account, "the API has no such route")
        .advise("Check the base URL; it usually ends in /v1/."),
    // The target.
    permanent(&[Code(&["REQS001"])], Host, "ZenRows does not serve this domain")
        .signal(DomainRefused),
    permanent(&[Code(&["REQS002"])], Host, "this domain needs a stronger tier")
        .signal(DomainRefused)
        .advise(STRONGER_TIER),
    permanent(&[Code(&["RESP007"])], Host, "the site's name does not resolve").maybe_charged(),
    permanent(&[Code(&["RESP008"])], Host, "the site is misconfigured"),
    permanent(&[Status(&[404, 410])], Nobody, "the page does not exist").charged(),
    permanent(&[Code(&["no_data_extracted"])], Request, "Extract found no data on the page"),
    permanent(&[Status(&[422])], Host, "the site blocked the request, or gave an error")
        .advise(STRONGER_TIER),
    permanent(&[Status(&[424])], Host, "a CAPTCHA could not be solved").advise(STRONGER_TIER),
    // The request.
    permanent(&[Status(&[400, 405])], Request, "the API refused the URL or a parameter")
        .signal(BadRequest)
        .advise("Check the parameters; many such answers get a key banned."),
    permanent(&[Status(&[403])], Request, "the API refused this request"),
    permanent(&[Status(&[413])], Request, "the page is over the plan's size limit")
        .maybe_charged()
        .advise("Ask for less, with css_extractor or response_type."),
    // The provider, and the statuses that it shares with the target.
    permanent(&[Between(300, 399)], Provider, "the API redirects elsewhere")
        .advise("Check the base URL; a redirect from the API is never followed."),
    permanent(&[Status(&[500])], Provider, "ZenRows had an internal error"),
    transient(&[Status(&[502]), Code(&["RESP003"])], Provider, "ZenRows could not parse the page"),
    transient(&[Status(&[503]), Code(&["RESP009"])], Provider, "ZenRows is at capacity"),
    transient(&[Status(&[504])], Host, "the site did not answer in time"),
    transient(&[Status(&[502, 503])], Host, "the site or the API is unavailable"),
];
