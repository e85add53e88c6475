//! What `--json` prints.

use base64::prelude::{BASE64_STANDARD, Engine};
use retrywise::{Answer, Report};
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
    Text(&'a str),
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
            url: secrets::blank(url),
            status: answer.map(|answer| answer.status().as_u16()),
            final_url: answer.and_then(Answer::final_url).map(secrets::blank),
            request_id: answer.and_then(Answer::request_id),
            report,
            bill: price
                .map(|price| price.bill(report.cost().bytes, super::bytes_on_failures(report))),
            body: answer.map(|answer| Body::of(answer.bytes())),
        }
    }

    pub(super) fn without_body(self) -> Self {
        Self { body: None, ..self }
    }
}

impl<'a> Body<'a> {
    fn of(bytes: &'a [u8]) -> Self {
        str::from_utf8(bytes)
            .map_or_else(|_| Self::Binary(BASE64_STANDARD.encode(bytes)), Self::Text)
    }
}
