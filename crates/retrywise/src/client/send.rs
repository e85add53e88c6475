//! Sends a client's tries, and judges them.

use std::borrow::Cow;
use std::fs;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use http::Method;
use http::header::{HeaderValue, USER_AGENT};
use retrywise_core::{
    Action, Attempt, Download, Outcome, Page, Request, SANDBOX_HEADER, Unwrapped, Verdict, Wire,
};

use super::{Client, Upstream};
use crate::cache::{Cache, Fresh};
use crate::executor::{Sender, Sent, Ticket};
use crate::response::Answer;
use crate::transport::{self, Exchange, Outgoing};

const OUR_USER_AGENT: &str = concat!("retrywise/", env!("CARGO_PKG_VERSION"));

#[doc(hidden)]
impl Sender for &Client {
    type Answer = Answer;

    async fn send(&mut self, ticket: &Ticket, attempt: Attempt) -> Option<Sent<Answer>> {
        let outgoing = self.account(ticket).outgoing(ticket.fetch().request(), attempt);
        let (spool, old_page) = (self.inner.spool.clone(), ticket.fetch().old_page().cloned());
        let stays_on_its_site = ticket.fetch().stays_on_its_site();
        let max_wire_bytes = Some(ticket.max_wire_bytes());
        let outgoing = Outgoing { spool, old_page, stays_on_its_site, max_wire_bytes, ..outgoing };
        Some(self.exchange(ticket, outgoing).await)
    }

    fn cache(&self) -> Option<&Cache> {
        self.inner.cache.as_ref()
    }

    fn recall(&mut self, page: Page) -> Option<Answer> {
        let mut answer = Answer { provider: self.provider(), received: page.into() };
        if !self.inner.page_rules.pass(&answer) {
            return None;
        }
        if let Some(folder) = &self.inner.spool {
            (answer.received.body, answer.received.spooled) =
                transport::spool(answer.received.body, folder);
        }
        Some(answer)
    }

    fn to_cache(answer: &Answer) -> Option<Fresh> {
        Some(answer.into())
    }
}

impl Client {
    /// Sends one try, and judges its answer.
    pub(super) async fn exchange(&self, ticket: &Ticket, outgoing: Outgoing) -> Sent<Answer> {
        let account @ Upstream { endpoint, transport } = self.account(ticket);
        let spool = outgoing.spool.clone();
        let Exchange { mut result, mut wire_bytes, mut connection } =
            transport.send(outgoing).await;
        let (mut verdict, unwrapped) = match &result {
            Ok(answer) => self.read_whole(ticket, answer, &mut wire_bytes).await,
            Err(broken) => (ticket.judge_failure(broken, wire_bytes), None),
        };
        if self.inner.is_guest {
            self.inner.executor.meter(0).add(usize::try_from(wire_bytes).unwrap_or(usize::MAX));
        }
        if let (Ok(answer), Some(mut unwrapped)) = (&mut result, unwrapped) {
            unwrapped.redact(endpoint.secrets());
            replace(answer, unwrapped, spool.as_deref());
        }
        endpoint.secrets().redact_verdict(&mut verdict);
        if let Ok(answer) = &result {
            let page = || Answer { provider: endpoint.provider(), received: answer.clone() };
            verdict = self.inner.page_rules.amend(verdict, page);
        }
        if verdict.retires_connection() {
            connection.retire();
        }
        // One that could not be decoded has been paid for, so it goes with the failure.
        let whole =
            result.or_else(|broken| broken.undecoded.map(|answer| *answer).ok_or(broken.detail));
        let answer = whole.map(|mut received| {
            account.redact_answer(&mut received);
            Answer { provider: endpoint.provider(), received }
        });
        (verdict, answer.map_err(|detail| endpoint.secrets().blank(&detail)))
    }

    /// Reads an answer, with the page that it links to if it is an envelope that does.
    async fn read_whole(
        &self,
        ticket: &Ticket,
        answer: &transport::Answer,
        wire_bytes: &mut u64,
    ) -> (Verdict, Option<Unwrapped>) {
        let (account, body) = (self.account(ticket), page_to_check(ticket, answer));
        let (verdict, unwrapped) =
            ticket.read_answer(answer, body.clone(), None, *wire_bytes).await;
        let linked = unwrapped.as_ref();
        match linked.and_then(|linked| ticket.fetch().download(linked, &account.endpoint)) {
            Some(download) => {
                // Boxed, or every try would carry the room for a second exchange.
                let page = Box::pin(self.download(account, download, wire_bytes)).await;
                ticket.read_answer(answer, body, page, *wire_bytes).await
            }
            None => (verdict, unwrapped),
        }
    }

    /// The page that an envelope links to, if it can be had.
    async fn download(
        &self,
        account: &Upstream,
        mut download: Download,
        wire_bytes: &mut u64,
    ) -> Option<Bytes> {
        loop {
            match download.next(self.inner.executor.now()) {
                Action::Send(attempt) => {
                    let Wire { url, headers, .. } = download.wire().clone();
                    let get =
                        Outgoing { url, headers, timeout: attempt.timeout, ..Outgoing::default() };
                    let outgoing = Outgoing { is_normalised: true, compress: true, ..get };
                    let exchange = account.transport.send(outgoing).await;
                    *wire_bytes += exchange.wire_bytes;
                    let outcome = match &exchange.result {
                        Ok(answer) => Outcome::head(answer.status.as_u16(), &answer.headers),
                        Err(broken) => Outcome::failure(broken.failure, None),
                    };
                    if download.settle(outcome, self.inner.executor.now()) {
                        return exchange.result.ok().map(|answer| answer.body);
                    }
                }
                Action::Wait(hold) => tokio::time::sleep(hold.wait.unwrap_or_default()).await,
                Action::Stop(_) => return None,
            }
        }
    }

    pub(super) fn account(&self, ticket: &Ticket) -> &Upstream {
        &self.inner.accounts[ticket.fetch().account()]
    }
}

impl Upstream {
    /// Some APIs repeat a key. A page is the user's data, and stays as it came.
    pub(super) fn redact_answer(&self, answer: &mut transport::Answer) {
        let secrets = self.endpoint.secrets();
        secrets.redact_headers(&mut answer.headers);
        if !answer.status.is_success()
            && let Cow::Owned(redacted) = secrets.redact(&answer.body)
        {
            answer.body = redacted.into();
        }
    }

    fn outgoing(&self, request: &Request, attempt: Attempt) -> Outgoing {
        let mut wire = self.endpoint.wire(request);
        let through_api = self.endpoint.provider().is_api();
        // With custom headers, an API passes all of ours on to the target.
        let compress = !through_api || wire.json.is_some() || request.headers().is_empty();
        if !through_api {
            wire.headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(OUR_USER_AGENT));
        }
        Outgoing {
            is_normalised: through_api,
            compress,
            new_connection: attempt.new_connection,
            ..outgoing(request, wire, attempt.timeout)
        }
    }
}

/// A try of the request, as its endpoint has written it.
pub(super) fn outgoing(request: &Request, wire: Wire, timeout: Duration) -> Outgoing {
    let Wire { url, headers, json, .. } = wire;
    let method = if json.is_some() { Method::POST } else { request.method().clone() };
    let body = json.unwrap_or_else(|| request.body().clone());
    Outgoing { method, url, is_normalised: true, headers, body, timeout, ..Outgoing::default() }
}

/// Puts the target's answer in its envelope's place. A big page goes back to the disk.
fn replace(answer: &mut transport::Answer, unwrapped: Unwrapped, spool: Option<&Path>) {
    let Unwrapped { status, mut headers, body, final_url, .. } = unwrapped;
    if let Some(mark) = answer.headers.remove(SANDBOX_HEADER) {
        headers.insert(SANDBOX_HEADER, mark);
    }
    (answer.status, answer.headers, answer.final_url) = (status, headers, final_url);
    if let Some(body) = body {
        answer.spooled = None;
        (answer.body, answer.spooled) = match spool.filter(|_| status.is_success()) {
            Some(folder) => transport::spool(body, folder),
            None => (body, None),
        };
    }
}

/// As much of the body as the envelope and the page checks need, if they need any.
fn page_to_check(ticket: &Ticket, answer: &transport::Answer) -> Option<Bytes> {
    let Some(spooled) = &answer.spooled else { return Some(answer.body.clone()) };
    let needed = ticket.fetch().bytes_to_check(&answer.headers, &answer.body, spooled.len);
    if needed <= answer.body.len() {
        return (needed > 0).then(|| answer.body.slice(..needed));
    }
    // It was written a moment ago. If it is gone even so, saving it will say that.
    Some(fs::read(&*spooled.path).map_or_else(|_| answer.body.clone(), Bytes::from))
}
