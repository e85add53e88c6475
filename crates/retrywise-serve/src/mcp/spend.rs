//! The `spend` tool.

use retrywise::Client;
use rmcp::model::{CallToolResult, JsonObject, Tool, ToolAnnotations};
use serde_json::json;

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
    let taken = usage.spent.credits_at_most().saturating_add(usage.reserved);
    CallToolResult::structured(json!({
        "credits": usage.spent.credits,
        "credits_uncertain": usage.spent.credits_uncertain,
        "credits_reserved": usage.reserved,
        "max_credits": cap,
        "credits_left": cap.map(|cap| cap.saturating_sub(taken)),
    }))
}
