//! The `spend` tool, and what to tell an agent that has met the cap.

use retrywise::Client;
use rmcp::model::{CallToolResult, JsonObject, Tool, ToolAnnotations};
use serde_json::json;

use super::dialect::{Params, Tier, has_auto_mode};
use super::result::credits;

pub(super) const NAME: &str = "spend";

const DESCRIPTION: &str = "The credits that this server has spent, and those left under the \
    user's cap, if there is one. It is free, and is not the account's balance.";

pub(super) fn tool() -> Tool {
    let no_arguments = [("type".into(), json!("object")), ("properties".into(), json!({}))];
    Tool::new(NAME, DESCRIPTION, JsonObject::from_iter(no_arguments))
        .annotate(ToolAnnotations::with_title("Credits spent").read_only(true).open_world(false))
}

pub(super) fn result(client: &Client) -> CallToolResult {
    let (usage, cap) = (client.usage(), client.executor().rules().max_credits());
    CallToolResult::structured(json!({
        "credits": usage.spent.credits,
        "credits_uncertain": usage.spent.credits_uncertain,
        "credits_reserved": usage.reserved,
        "max_credits": cap,
        "credits_left": credits_left(client),
    }))
}

/// A try needs room for its worst case, so a cheaper tier may still fit.
pub(super) fn advice(client: &Client, url: &str, params: &Params) -> String {
    let short = credits_left(client).zip(params.price(client, url));
    let Some((left, needed)) = short.filter(|(left, needed)| left < needed) else {
        return "Trying again will not help: only the user can raise the spend cap.".to_owned();
    };
    let provider = client.provider();
    let plain = if has_auto_mode(provider) {
        "mode_auto=false, without js_render or premium_proxy"
    } else {
        "no js_render or premium_proxy"
    };
    let tiers = [
        (plain, false, false),
        ("js_render=true, without premium_proxy", true, false),
        ("premium_proxy=true, without js_render", false, true),
    ];
    let fitting = tiers.into_iter().filter_map(|(arguments, browser, premium)| {
        let cheaper = params.clone().at(provider, Tier { browser, premium, automatic: false });
        let price = cheaper.price(client, url).filter(|&price| price <= left)?;
        Some(format!("{arguments} ({})", credits(price)))
    });
    let why = format!("This call can cost {}, and the cap has {left} left", credits(needed));
    match fitting.collect::<Vec<_>>().join("; or ") {
        none if none.is_empty() => format!(
            "{why}. Trying again will not help: only the user can raise the cap, with --max-credits."
        ),
        ways => format!("{why}. A cheaper tier fits, if the site allows it: {ways}."),
    }
}

fn credits_left(client: &Client) -> Option<u64> {
    let usage = client.usage();
    let taken = usage.spent.credits_at_most().saturating_add(usage.reserved);
    client.executor().rules().max_credits().map(|cap| cap.saturating_sub(taken))
}
