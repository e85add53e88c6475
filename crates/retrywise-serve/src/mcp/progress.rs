//! Follows a call: tells the host of its waits, and leaves it when the host cancels.

use std::time::Duration;

use retrywise::{Error, RequestBuilder, Response};
use retrywise_core::{Cause, Hold};
use rmcp::RoleServer;
use rmcp::model::ProgressNotificationParam;
use rmcp::service::RequestContext;
use tokio::sync::watch;
use tokio::time::timeout;

/// Some hosts restart their timeout on progress, which keeps a slow page that is being paid for.
const HEARTBEAT: Duration = Duration::from_secs(5);

/// Makes the call, unless it is cancelled. The client then keeps its page for the host's next try.
pub(super) async fn follow(
    request: RequestBuilder,
    context: &RequestContext<RoleServer>,
) -> Option<Result<Response, Error>> {
    let (sender, waits) = watch::channel(None);
    let call = context.ct.run_until_cancelled(request.watch(sender).send());
    tokio::join!(call, context.ct.run_until_cancelled(narrate(waits, context))).0
}

async fn narrate(mut waits: watch::Receiver<Option<Hold>>, context: &RequestContext<RoleServer>) {
    let Some(token) = context.meta.get_progress_token() else { return };
    let (mut notices, mut last_cause) = (0.0, None);
    loop {
        let is_heartbeat = match timeout(HEARTBEAT, waits.changed()).await {
            Ok(Ok(())) => false,
            Ok(Err(_call_ended)) => return,
            Err(_elapsed) => true,
        };
        let hold = *waits.borrow_and_update();
        let cause = hold.map(|hold| hold.cause);
        // A call in the queue wakes often, and a try that starts is no news.
        let is_news = cause.is_some() && (cause != last_cause || cause == Some(Cause::Backoff));
        last_cause = cause;
        if is_news || is_heartbeat {
            notices += 1.0;
            let message = hold.map_or_else(|| "Waiting for the page".to_owned(), describe);
            let notice = ProgressNotificationParam::new(token.clone(), notices);
            // A host that misses a notice may still want the page.
            let _ = context.peer.notify_progress(notice.with_message(message)).await;
        }
    }
}

fn describe(hold: Hold) -> String {
    let seconds = hold.wait.unwrap_or_default().as_secs_f64();
    match hold.cause {
        Cause::Backoff => format!("The last try failed; waiting {seconds:.1} s to retry"),
        Cause::HostPaused => format!("The site asked for a pause; waiting {seconds:.1} s"),
        Cause::AccountPaused => format!("The API asked for a pause; waiting {seconds:.1} s"),
        Cause::HostParked => "The site keeps failing; waiting for it to recover".to_owned(),
        Cause::HostTested => "Waiting while another call finds a route that works".to_owned(),
        Cause::ProviderParked => "The API keeps failing; waiting for it to recover".to_owned(),
        Cause::HostPaced => format!("Keeping to the site's rate; waiting {seconds:.1} s"),
        Cause::AccountPaced => format!("Keeping to the API's rate; waiting {seconds:.1} s"),
        Cause::PlanFull => "Waiting for a slot: others on this plan hold them all".to_owned(),
        Cause::Spend => "Waiting for other calls to end, to stay under the spend cap".to_owned(),
        _ => "Waiting for a free slot".to_owned(),
    }
}
