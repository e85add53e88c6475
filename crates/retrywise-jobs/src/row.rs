//! From a row of the input to a request, and to the identity by which it is bought once.

use base64::prelude::{BASE64_STANDARD, Engine};
use retrywise_core::{Request, RequestError};
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};

/// What a request has besides its URL: a row's own, or the job's defaults for every row.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fields {
    /// The method.
    pub method: Option<String>,
    /// The provider's parameters.
    pub params: Vec<(String, String)>,
    /// Headers for the target.
    pub headers: Vec<(String, String)>,
    /// The body.
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    pub body: Option<Vec<u8>>,
}

impl Fields {
    /// The request for a row with these fields, which win over the job's defaults.
    pub(crate) fn request(&self, url: &str, defaults: &Self) -> Result<Request, RequestError> {
        let mut request = Request::get(url)?;
        if let Some(method) = self.method.as_ref().or(defaults.method.as_ref()) {
            request.set_method(method)?;
        }
        for (name, value) in defaults.params.iter().chain(&self.params) {
            request.set_param(name, value);
        }
        let inherited = defaults.headers.iter().filter(|(name, _)| !self.has_header(name));
        for (name, value) in inherited.chain(&self.headers) {
            request.add_header(name, value.as_bytes())?;
        }
        if let Some(body) = self.body.as_ref().or(defaults.body.as_ref()) {
            request.set_body(body.clone());
        }
        Ok(request)
    }

    pub(crate) fn has_header(&self, wanted: &str) -> bool {
        self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case(wanted))
    }
}

/// A plain row has no fields, and stores none.
impl ToSql for Fields {
    fn to_sql(&self, assign: Assign<'_>) -> rusqlite::Result<()> {
        let json = (*self != Self::default()).then(|| serde_json::to_string(self)).transpose();
        let json = json.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
        json.to_sql(assign)
    }
}

impl FromSql for Fields {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let parse = |json| serde_json::from_str(json).map_err(|_| FromSqlError::InvalidType);
        value.as_str_or_null()?.map_or(Ok(Self::default()), parse)
    }
}

fn to_base64<S: Serializer>(body: &Option<Vec<u8>>, serializer: S) -> Result<S::Ok, S::Error> {
    body.as_ref().map(|body| BASE64_STANDARD.encode(body)).serialize(serializer)
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<u8>>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?;
    text.map(|text| BASE64_STANDARD.decode(text)).transpose().map_err(serde::de::Error::custom)
}

/// Part of the job format: a change to how it is made would buy every stored page again.
pub(crate) type Identity = [u8; 16];

/// The same for requests with the same method, URL, parameters, headers and body.
pub(crate) fn identity(request: &Request) -> Identity {
    let mut headers: Vec<_> = request.headers().iter().collect();
    headers.sort_by_key(|(name, _)| name.as_str());
    let params =
        request.params().iter().flat_map(|(name, value)| [name.as_bytes(), value.as_bytes()]);
    let headers = headers.iter().flat_map(|(name, value)| [name.as_ref(), value.as_bytes()]);
    let count = (request.params().len() as u64).to_le_bytes();
    let head =
        [request.method().as_str().as_bytes(), request.url().as_bytes(), request.body(), &count];
    digest(head.into_iter().chain(params).chain(headers))
}

/// Each part goes in with its length, so no two lists of parts read the same.
pub(crate) fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Identity {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    let hash = hasher.finalize();
    std::array::from_fn(|at| hash[at])
}
