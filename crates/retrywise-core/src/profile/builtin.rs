//! The provider files that are compiled in. Each is parsed when it is first needed.

use std::sync::{LazyLock, OnceLock};

use super::file;
use super::schema::{Profile, Row};
use crate::types::Identity;

pub(super) struct BuiltIn {
    /// The name and the key's variable are repeated here to spare parsing the text. A test checks
    /// them.
    pub(super) name: &'static str,
    pub(super) key_variable: Option<&'static str>,
    pub(super) text: &'static str,
    profile: OnceLock<Profile>,
}

macro_rules! built_in {
    ($name:literal, $key_variable:expr) => {
        BuiltIn {
            name: $name,
            key_variable: $key_variable,
            text: include_str!(concat!("files/", $name, ".toml")),
            profile: OnceLock::new(),
        }
    };
}

/// The built-in providers. `Provider`'s constants are indexes into this list.
pub(super) static BUILT_IN: [BuiltIn; 9] = [
    built_in!("zenrows", Some("ZENROWS_API_KEY")),
    built_in!("scraperapi", Some("SCRAPERAPI_API_KEY")),
    built_in!("scrapingbee", Some("SCRAPINGBEE_API_KEY")),
    built_in!("scrapedo", Some("SCRAPEDO_API_KEY")),
    built_in!("zyte", Some("ZYTE_API_KEY")),
    built_in!("scrapfly", Some("SCRAPFLY_API_KEY")),
    built_in!("firecrawl", Some("FIRECRAWL_API_KEY")),
    built_in!("brightdata", Some("BRIGHTDATA_API_KEY")),
    built_in!("direct", None),
];

/// The cache scopes of earlier releases' provider files. A user's saved copy of such a file must
/// keep sharing the built-in provider's cache keys. Add a file's scope here when its `[api]` or
/// `[envelope]` changes.
const EARLIER_SCOPES: [(&str, u128); 3] = [
    ("zyte", 0x62d16fd3_480c2130_60bf2707_e31c3965),
    ("scrapfly", 0x6ae8aa41_814274a7_f97533d5_5df96c26),
    ("firecrawl", 0x8ffaf230_43a7811c_7d104de1_2306446a),
];

impl BuiltIn {
    pub(super) fn had(&self, scope: Identity) -> bool {
        EARLIER_SCOPES.contains(&(self.name, u128::from_be_bytes(scope.0)))
    }

    pub(super) fn profile(&self) -> &Profile {
        self.profile.get_or_init(|| parse(self.text))
    }
}

/// Judges the answers that our own gateway gives in an API's place.
pub(crate) fn gateway_rows() -> &'static [Row] {
    static GATEWAY: LazyLock<Profile> = LazyLock::new(|| parse(include_str!("files/gateway.toml")));
    &GATEWAY.rows
}

fn parse(text: &str) -> Profile {
    file::parse(text).unwrap_or_else(|why| panic!("a built-in provider file is wrong: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::check;

    #[test]
    fn each_file_is_valid_and_agrees_with_the_list() {
        for built_in in &BUILT_IN {
            let profile = built_in.profile();
            let key_variable = profile.api.as_ref().map(|api| api.key_variable.as_str());
            assert_eq!((&*profile.name, key_variable), (built_in.name, built_in.key_variable));
            assert_eq!(check::mistake(profile).filter(|_| key_variable.is_some()), None);
        }
        assert!(!gateway_rows().is_empty());
    }
}
