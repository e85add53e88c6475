//! What `--json` prints.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use retrywise::{Answer, Report};
use retrywise_core::secrets::{Secrets, blank_url};
use serde::Serialize;

use crate::price::{Bill, PricePerGb};
use crate::secrets;

#[derive(Serialize)]
pub(super) struct Record<'a> {
    url: String,
    status: Option<u16>,
    final_url: Option<String>,
    request_id: Option<&'a str>,
    #[serde(flatten)]
    report: &'a Report,
    #[serde(flatten)]
    bill: Option<Bill>,
    #[serde(flatten)]
    body: Option<Body<'a>>,
}

#[derive(Serialize)]
enum Body<'a> {
    #[serde(rename = "body")]
    Text(Cow<'a, str>),
    #[serde(rename = "body_base64")]
    Binary(String),
}

impl<'a> Record<'a> {
    pub(super) fn new(
        url: &str,
        report: &'a Report,
        answer: Option<&'a Answer>,
        price: Option<PricePerGb>,
    ) -> Self {
        Self {
            url: shown(url),
            status: answer.map(|answer| answer.status().as_u16()),
            final_url: answer.and_then(Answer::final_url).map(shown),
            request_id: answer.and_then(Answer::request_id),
            report,
            bill: price.map(|price| price.bill(super::bytes_on_failures(report))),
            body: answer.map(|answer| Body::of(answer.bytes())),
        }
    }

    /// An error's body may repeat what the request held. A page, even an unusable one, stays whole.
    pub(super) fn redacted(mut self, secrets: &Secrets) -> Self {
        if let (Some(300..), Some(Body::Text(text))) = (self.status, &mut self.body) {
            *text = String::from_utf8_lossy(&secrets.redact(text.as_bytes())).into_owned().into();
        }
        self
    }

    pub(super) fn without_body(self) -> Self {
        Self { body: None, ..self }
    }
}

impl<'a> Body<'a> {
    fn of(bytes: &'a [u8]) -> Self {
        str::from_utf8(bytes).map_or_else(
            |_| Self::Binary(BASE64_STANDARD.encode(bytes)),
            |text| Self::Text(text.into()),
        )
    }
}

fn shown(url: &str) -> String {
    secrets::blank(&blank_url(url))
}
