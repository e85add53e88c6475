//! Builds one request, and makes the call when awaited.

use std::pin::Pin;

use bytes::Bytes;
use retrywise_core::{Request, RequestError};

use super::Client;
use crate::error::Error;
use crate::response::Response;

/// One request. Await it to make the call; a mistake in it is reported then, with nothing sent.
#[derive(Clone, Debug)]
#[must_use = "nothing is sent until the request is awaited"]
pub struct RequestBuilder {
    client: Client,
    request: Result<Request, RequestError>,
    extract: Option<String>,
    fall_back: bool,
}

impl RequestBuilder {
    pub(super) fn new(client: Client, request: Result<Request, RequestError>) -> Self {
        Self { client, request, extract: None, fall_back: true }
    }

    /// The method, such as `POST`.
    pub fn method(self, method: impl AsRef<str>) -> Self {
        self.edit(|request| request.set_method(method.as_ref()))
    }

    /// One of the provider's parameters, passed on as it is.
    pub fn param(self, name: impl Into<String>, value: impl ToString) -> Self {
        self.edit(|request| {
            request.set_param(name, value.to_string());
            Ok(())
        })
    }

    /// A header for the target. An API is told to pass it on.
    pub fn header(self, name: impl AsRef<str>, value: impl AsRef<[u8]>) -> Self {
        self.edit(|request| request.add_header(name.as_ref(), value.as_ref()))
    }

    /// The body. Every try sends the same bytes.
    pub fn body(self, body: impl Into<Bytes>) -> Self {
        self.edit(|request| {
            request.set_body(body);
            Ok(())
        })
    }

    /// Asks for the provider's structured extraction in this mode, such as `auto`.
    pub fn extract(self, mode: impl Into<String>) -> Self {
        Self { extract: Some(mode.into()), ..self }
    }

    /// Whether an extraction that is refused falls back to the provider's simpler one, as a call
    /// of its own. It does by default.
    pub fn fallback(self, fall_back: bool) -> Self {
        Self { fall_back, ..self }
    }

    /// Makes the call. Unlike awaiting the request itself, this gives a future that is not boxed.
    pub async fn send(self) -> Result<Response, Error> {
        let mut request = self.request?;
        // Only now is it known whether the user chose a tier.
        if let Some(mode) = &self.extract {
            self.client.0.endpoint.provider().extract(&mut request, mode)?;
        }
        self.client.send(&request, self.fall_back).await
    }

    fn edit(mut self, edit: impl FnOnce(&mut Request) -> Result<(), RequestError>) -> Self {
        self.request = self.request.and_then(|mut request| edit(&mut request).map(|()| request));
        self
    }
}

impl IntoFuture for RequestBuilder {
    type Output = Result<Response, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.send())
    }
}
