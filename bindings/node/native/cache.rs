//! Pages on their way into the cache and out of it.

use napi::bindgen_prelude::Uint8Array;
use napi_derive::napi;
use retrywise_core::binding::{header_map, header_pairs};

/// A whole answer, with its body decoded.
#[napi(object)]
pub struct Page {
    /// Its status.
    pub status: u16,
    /// Its headers.
    pub headers: Vec<(String, String)>,
    /// Its body.
    pub body: Uint8Array,
    /// Where its redirects ended, if it had any.
    pub final_url: Option<String>,
}

/// What the cache says. With neither field it is a miss.
#[napi(object)]
#[derive(Default)]
pub struct Look {
    /// A page to serve, unless a check of the user's turns it down.
    pub page: Option<Page>,
    /// Another caller is fetching it. Look again after this long.
    pub ms: Option<f64>,
}

impl From<&retrywise_core::Page> for Page {
    fn from(page: &retrywise_core::Page) -> Self {
        Self {
            status: page.status.as_u16(),
            headers: header_pairs(&page.headers),
            body: page.body.to_vec().into(),
            final_url: page.final_url.clone(),
        }
    }
}

impl Page {
    pub(crate) fn read(self) -> Option<retrywise_core::Page> {
        Some(retrywise_core::Page {
            status: self.status.try_into().ok()?,
            headers: header_map(self.headers),
            body: self.body.to_vec().into(),
            final_url: self.final_url,
        })
    }
}
