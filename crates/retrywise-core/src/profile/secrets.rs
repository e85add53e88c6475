//! Which of a provider's own parameters are secret.

use http::header::AUTHORIZATION;

use super::Provider;
use super::schema::SecretParams;
use crate::types::Request;
use crate::types::secrets::{self, Secrets};

impl Provider {
    /// Whether a parameter's value must not be shown, by its file or by the list for all providers.
    #[doc(hidden)]
    pub fn is_secret_param(self, name: &str) -> bool {
        secrets::is_secret_param(name)
            || self.is_script(name)
            || self.secret_params().any(|named| covers(&named.params, name))
    }

    /// Whether a parameter is a browser script. A script may hold a password, but it also says
    /// which page is meant, so it must be stored in order to resend the request.
    pub(crate) fn is_script(self, name: &str) -> bool {
        secrets::is_script(name) || self.secret_params().any(|named| covers(&named.scripts, name))
    }

    /// Whether a parameter is secret, and says only who asks for the page.
    #[doc(hidden)]
    pub fn is_credential(self, name: &str) -> bool {
        self.is_secret_param(name) && !self.is_script(name)
    }

    /// The secrets in a request that uses this provider's parameters.
    pub(crate) fn secrets_in(self, request: &Request) -> Secrets {
        let mut secrets = request.secrets();
        for (_, value) in request.params().iter().filter(|(name, _)| self.is_secret_param(name)) {
            secrets.add_with_parts(value);
        }
        secrets
    }

    /// The API key, where a caller has put that in the request itself. Unlike the other secrets,
    /// such as each cookie's value, it is never a word that a page has by chance.
    pub(crate) fn key_in(self, request: &Request) -> Secrets {
        let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let in_header = header.and_then(|value| value.rsplit(' ').next());
        let in_query = self.key_param().and_then(|name| request.param(name));
        in_query.into_iter().chain(in_header).collect()
    }

    /// Whether a request that uses this provider's parameters may be for a page private to one
    /// user.
    pub(crate) fn is_personal(self, request: &Request) -> bool {
        request.is_personal() || request.params().iter().any(|(name, _)| self.is_secret_param(name))
    }

    /// The file's secret parameters, and those of the built-in provider of the same name, since a
    /// saved copy of a built-in file may be out of date.
    fn secret_params(self) -> impl Iterator<Item = &'static SecretParams> {
        let namesake = self.file().and_then(|_| self.name().parse().ok());
        [self].into_iter().chain(namesake).map(|provider| &provider.profile().secrets)
    }
}

/// `headers` covers `headers.Cookie` and `headers[Cookie]` too.
fn covers(named: &[String], param: &str) -> bool {
    let wholes = param.match_indices(['.', '[']).map(|(end, _)| &param[..end]).chain([param]);
    wholes.take(8).any(|whole| named.iter().any(|name| name.eq_ignore_ascii_case(whole.trim())))
}
