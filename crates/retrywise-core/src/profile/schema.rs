//! The shape of a provider file, table by table. `docs/reference/provider-files.md` describes each key.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::matcher::RequestMatcher;
use super::usage::UsageApi;
use super::values::{
    Credits, Header, Length, List, Method, ParamValue, Path, ShownText, StatusRanges,
};
use crate::types::{Charge, Fault, Signal};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Profile {
    /// Read before all else, since another format may have other keys.
    #[serde(rename = "format")]
    _format: u32,
    pub(crate) name: String,
    /// The default timeout for one try.
    pub(crate) timeout: Length,
    /// A credit then means one request, and only the user knows what a request can cost.
    #[serde(default)]
    pub(crate) price_depends_on_site: bool,
    pub(crate) api: Option<Api>,
    #[serde(default)]
    pub(crate) answer: Reporting,
    pub(crate) envelope: Option<Envelope>,
    /// What an envelope holds besides the page, each with the conditions that ask for it.
    #[serde(default)]
    pub(crate) outputs: BTreeMap<Path, List<RequestMatcher>>,
    #[serde(default)]
    pub(crate) secrets: SecretParams,
    /// The least and the most that the API takes for a parameter.
    #[serde(default)]
    pub(crate) limits: BTreeMap<String, [u32; 2]>,
    /// The first tier that applies gives the price. Each tier has its own breaker.
    #[serde(default)]
    pub(crate) tiers: Vec<Tier>,
    /// Each adjustment that applies changes the tier's price, in this order.
    #[serde(default)]
    pub(crate) adjustments: Vec<Adjustment>,
    #[serde(default)]
    pub(crate) conflicts: Vec<Conflict>,
    /// The first row that applies judges an answer.
    pub(crate) rows: Vec<Row>,
    pub(crate) passthrough: Option<Passthrough>,
    pub(crate) extract: Option<Extract>,
    pub(crate) usage: Option<UsageApi>,
}

impl Profile {
    /// Every field of an answer that its verdict or its page can depend on.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        let own = self.passthrough.iter().flat_map(|passthrough| &passthrough.own);
        let tests = self.rows.iter().map(|row| &row.when).chain(own);
        let tested = tests.flat_map(|test| &test.field).flat_map(Fields::keys);
        let reported = self.answer.code_paths().iter().chain(&self.answer.credits_field);
        let wrapped = self.envelope.iter().flat_map(Envelope::paths);
        tested.chain(reported).chain(wrapped).chain(self.outputs.keys())
    }
}

/// The API's own parameters whose values are never shown.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SecretParams {
    /// Parameters that say who is asking, as headers and cookies do.
    pub(crate) params: List<String>,
    /// Secret parameters that also say which page is meant, such as a browser's actions.
    pub(crate) scripts: List<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Api {
    pub(crate) url: String,
    pub(crate) key_variable: String,
    pub(crate) key: Key,
    /// A parameter in which the API would also take a key.
    pub(crate) key_param: Option<String>,
    pub(crate) own_limit: Length,
    pub(crate) methods: Vec<Method>,
    /// Each try is a POST of a JSON object. Otherwise it has the target's method, and a query.
    #[serde(default)]
    pub(crate) json: bool,
    /// The parameter for the target's URL.
    pub(crate) target: String,
    pub(crate) method_field: Option<String>,
    pub(crate) body: Option<BodyField>,
    #[serde(default)]
    pub(crate) ignores_case: bool,
    /// A header named with this prefix and a parameter's name sets that parameter.
    pub(crate) param_header_prefix: Option<Header>,
    /// Parameters that get past a site's defences, and so are kept for its sitemap.
    #[serde(default)]
    pub(crate) sitemap_params: Vec<String>,
    /// Without this, a request can have no headers for the target.
    pub(crate) headers: Option<Forwarding>,
    #[serde(default)]
    pub(crate) options: Vocabulary,
    #[serde(default)]
    pub(crate) defaults: Vec<Defaults>,
}

/// Where the key travels.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Key {
    Query(String),
    Header(Header),
    Field(String),
    Bearer,
    /// The key is `user:password`, or a user with no password.
    Basic,
}

/// Where the target's request body goes in a JSON object.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BodyField {
    pub(crate) field: String,
    #[serde(default)]
    pub(crate) base64: bool,
}

/// How the user's headers reach the target.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Forwarding {
    /// The parameter that makes the API pass the headers on.
    pub(crate) switch: Option<String>,
    /// The other ways to ask for forwarding. A request that uses one does not get `switch` as well.
    pub(crate) unless: Option<RequestMatcher>,
    /// The prefix that the API wants before each header's name.
    pub(crate) prefix: Option<Header>,
    /// The parameter that carries the headers instead. In a query each is written `field[name]`.
    pub(crate) field: Option<String>,
    /// `field` is a list of `name` and `value`, and not an object.
    #[serde(default)]
    pub(crate) list: bool,
}

/// A provider's parameters for the neutral options. None for an option that it lacks.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Vocabulary {
    pub(crate) js_render: Option<Word>,
    pub(crate) premium_proxy: Option<Word>,
    pub(crate) proxy_country: Option<Word>,
    pub(crate) wait: Option<Word>,
    pub(crate) wait_for: Option<Word>,
    /// The provider uses a browser unless it is told not to.
    pub(crate) renders_by_default: bool,
    pub(crate) markdown: Option<ParamValue>,
    /// With any of these, as with `markdown`, the page does not come as HTML.
    pub(crate) not_html: List<RequestMatcher>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "give a parameter's name, or a table of the parameters that it sets")]
pub(crate) enum Word {
    /// This parameter takes the option's value.
    Param(String),
    /// The option keeps its neutral name up to the wire, and there becomes these parameters.
    Sets(Map<String, Value>),
}

/// Parameters that a request has unless it gives them itself. A later table wins.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Defaults {
    #[serde(default)]
    pub(crate) when: List<RequestMatcher>,
    pub(crate) unless: Option<RequestMatcher>,
    pub(crate) set: Map<String, Value>,
}

/// Where a provider reports on a try. Each entry names a header, unless it ends in `_field`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Reporting {
    /// The headers with the cost in credits. If an answer has several, the largest counts.
    pub(crate) credits: List<Header>,
    pub(crate) credits_field: Option<Path>,
    /// A cost in money. It cannot be turned into credits, but it tells free from charged.
    pub(crate) money: Option<Header>,
    pub(crate) slots_limit: Option<Header>,
    pub(crate) slots_remaining: Option<Header>,
    pub(crate) request_id: Option<Header>,
    pub(crate) final_url: Option<Header>,
    pub(crate) code: List<Header>,
    /// The fields with an error's code. The default is `code` and `error.code`.
    code_field: Option<List<Path>>,
}

impl Reporting {
    pub(crate) fn code_paths(&self) -> &[Path] {
        static USUAL: LazyLock<[Path; 2]> = LazyLock::new(|| ["code", "error.code"].map(Path::of));
        self.code_field.as_deref().unwrap_or(&*USUAL)
    }
}

/// Where the target's answer is within the API's 2xx.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Envelope {
    /// A request that asks for this gets the target's answer as it is.
    pub(crate) unless: Option<RequestMatcher>,
    /// Only the status is wrapped, in this header. The rest of the answer is the target's.
    pub(crate) status_header: Option<Header>,
    pub(crate) status: Option<Path>,
    pub(crate) default_status: Option<u16>,
    pub(crate) headers: Option<Path>,
    pub(crate) content_type: Option<Path>,
    pub(crate) final_url: Option<Path>,
    /// The fields that may hold the page. The first that applies and is present is used.
    #[serde(default)]
    pub(crate) body: Vec<Content>,
}

impl Envelope {
    fn paths(&self) -> impl Iterator<Item = &Path> {
        let of_contents = self.body.iter().flat_map(|Content { field, when, unless, .. }| {
            when.iter().chain(unless).flat_map(Fields::keys).chain([field])
        });
        let Self { status, headers, content_type, final_url, .. } = self;
        [status, headers, content_type, final_url].into_iter().flatten().chain(of_contents)
    }
}

/// A condition that each of these fields has one of its listed values.
pub(crate) type Fields = BTreeMap<Path, List<Value>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Content {
    pub(crate) field: Path,
    #[serde(default)]
    pub(crate) base64: bool,
    /// The field holds only the page's address.
    pub(crate) link: Option<Linked>,
    pub(crate) when: Option<Fields>,
    pub(crate) unless: Option<Fields>,
    /// Replaces the target's content type, for a page that the API has converted.
    pub(crate) content_type: Option<ShownText>,
}

/// What a link in an envelope leads to.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Linked {
    /// The page, which the API has converted to UTF-8.
    Text,
    Bytes,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tier {
    #[serde(default)]
    pub(crate) when: List<RequestMatcher>,
    pub(crate) credits: Credits,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Adjustment {
    #[serde(default)]
    pub(crate) when: List<RequestMatcher>,
    pub(crate) price: Change,
}

/// A change to a tier's price.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    /// The request costs this much more.
    Adds(u32),
    /// The request may cost this much more.
    MayAdd(u32),
    /// The request may cost this much in all.
    MayCost(u32),
    /// The request has this price of its own, which at worst comes on top of the tier's.
    Costs(u32),
    /// The provider charges no more than this parameter says.
    CappedBy(String),
    /// The provider may charge as much as this parameter says.
    UpTo(String),
}

/// A combination of parameters that the provider refuses, or bills without honouring.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Conflict {
    /// The conditions that trigger the conflict. Any one is enough, as also in `needs` and
    /// `excludes`.
    pub(crate) given: List<RequestMatcher>,
    #[serde(default)]
    pub(crate) needs: List<RequestMatcher>,
    #[serde(default)]
    pub(crate) excludes: List<RequestMatcher>,
    /// The combination is refused only where a spend cap needs a worst case.
    #[serde(default)]
    pub(crate) under_a_cap: bool,
    /// Advice that replaces the usual advice in the error.
    pub(crate) advice: Option<ShownText>,
}

/// The parameters under which a target's own status comes back as the API's.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Passthrough {
    /// Passes every status through.
    pub(crate) all: RequestMatcher,
    /// Lists statuses whose pages the user wants, and pays for.
    pub(crate) wanted: Option<String>,
    /// An answer that passes any one of these is still the API's own.
    pub(crate) own: Vec<Test>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Extract {
    pub(crate) param: String,
    /// Unless this is asked for, `choose_tier` leaves the tier to the provider.
    pub(crate) tier_chosen: RequestMatcher,
    pub(crate) choose_tier: ParamValue,
    pub(crate) fallback: Fallback,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fallback {
    pub(crate) from: RequestMatcher,
    pub(crate) codes: Vec<String>,
    pub(crate) remove: Vec<String>,
    pub(crate) add: ParamValue,
}

/// What is true of an answer. All that is given must hold.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Test {
    pub(crate) status: Option<StatusRanges>,
    /// The status in an envelope.
    pub(crate) site_status: Option<StatusRanges>,
    /// In a code, `#` stands for a digit, and a last `*` for any ending.
    pub(crate) code: Option<List<String>>,
    pub(crate) not_code: List<String>,
    pub(crate) has_header: Option<Header>,
    pub(crate) lacks_header: Option<Header>,
    /// Each header has one of its values.
    pub(crate) header: BTreeMap<Header, List<String>>,
    pub(crate) field: Option<Fields>,
    /// The body of an error holds this text.
    pub(crate) body: Option<String>,
    /// Whether the answer reports a cost above zero.
    pub(crate) billed: Option<bool>,
    /// Whether the answer reports a cost at all, even zero.
    pub(crate) reports_cost: Option<bool>,
    /// Whether the request was for structured extraction.
    pub(crate) extracting: Option<bool>,
}

/// One row of a provider's verdict table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Row {
    #[serde(default)]
    pub(crate) when: Test,
    pub(crate) fix: Ruling,
    pub(crate) charged: Charge,
    /// What such an answer costs in place of the request's price, unless it reports a cost.
    pub(crate) credits: Option<u32>,
    pub(crate) fault: Option<Fault>,
    pub(crate) signal: Option<Signal>,
    pub(crate) meaning: Option<ShownText>,
    pub(crate) advice: Option<ShownText>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Ruling {
    Success,
    Transient,
    Permanent,
    /// The status in the envelope is judged as a site's own.
    Site,
}
