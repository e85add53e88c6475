//! What a policy has to do with its providers' files and prices.

use std::io::{self, Read};
use std::path::Path;

use super::routing::Section;
use super::{Policy, PolicyError, Rules, refuse};
use crate::profile::{Endpoint, Provider};
use crate::types::secrets::blank_address;

impl Policy {
    /// Reads the provider files that the policy's accounts name, with `open`. Their paths, and the
    /// ledger's, are relative to `folder`.
    #[doc(hidden)]
    pub fn with_provider_files<R: Read>(
        mut self,
        folder: &Path,
        open: impl Fn(&Path) -> io::Result<R>,
    ) -> Result<Self, PolicyError> {
        self.anchor_ledger(folder);
        for Section { entries, file, .. } in &mut self.accounts {
            let mut named = entries.iter_mut().filter(|(key, ..)| key == "provider");
            let Some((_, given, line)) = named.find(|(_, given, _)| Provider::is_a_path(given))
            else {
                continue;
            };
            let path = folder.join(&*given);
            *file = Some(Provider::read(&path, &open).or_else(|why| refuse(*line, why))?);
            // Store the full path, so that the policy still finds the file if it is shown and saved
            // elsewhere.
            *given = path.display().to_string();
        }
        Ok(self)
    }

    /// The providers of the policy's `[accounts]`, skipping any that cannot be read.
    #[doc(hidden)]
    pub fn providers(&self) -> impl Iterator<Item = Provider> {
        self.accounts.iter().filter_map(|account| account.provider().ok())
    }
}

impl Section {
    pub(super) fn provider(&self) -> Result<Provider, PolicyError> {
        match (self.file, self.get("provider")) {
            (Some(provider), _) => Ok(provider),
            (None, None) => refuse(
                self.line,
                format!("the account {:?} needs a provider, such as \"zenrows\"", self.name),
            ),
            (None, Some((given, at))) if Provider::is_a_path(given) => refuse(
                at,
                "text alone cannot name a provider file; read the policy with load_policy",
            ),
            (None, Some((name, at))) => name.parse().or_else(|why| refuse(at, why)),
        }
    }
}

impl Rules {
    /// Says where the key of each provider file goes, the first time that this process uses it.
    /// The endpoints are those of [`accounts`](Self::accounts).
    pub fn announcements<'a>(
        &self,
        endpoints: impl IntoIterator<Item = &'a Endpoint>,
        has_its_own_key: bool,
    ) -> Vec<String> {
        let new = endpoints
            .into_iter()
            .enumerate()
            .filter(|(_, endpoint)| endpoint.provider().is_unannounced());
        let lines = new.filter(|_| !self.is_offline()).map(|(at, endpoint)| {
            let provider = endpoint.provider();
            let named =
                self.named_accounts().get(at).and_then(|account| account.value("key_variable"));
            let key = match named.or(provider.key_variable()) {
                _ if named.is_none() && has_its_own_key && provider == self.provider() => {
                    "the key that it is given".to_owned()
                }
                variable => format!("the key in {}", variable.unwrap_or_default()),
            };
            let address = blank_address(endpoint.base_url());
            format!("the provider file for {provider} sends {key} to {address}")
        });
        let lines: Vec<_> = lines.collect();
        if !lines.is_empty() {
            self.accounts().for_each(|rules| rules.provider().set_announced());
        }
        lines
    }

    /// Refuses a spend cap over an account whose worst case only its user can know.
    pub(super) fn check_worst_cases(&self) -> Result<(), PolicyError> {
        let accounts = self.accounts().enumerate().filter(|(_, account)| account.caps_credits());
        for (at, rules) in
            accounts.filter(|(_, account)| account.provider().profile().price_depends_on_site)
        {
            let (provider, named) = (rules.provider(), self.named_accounts().get(at));
            // A price at the top of the file may have been meant for another API.
            let is_for_another = named
                .is_some_and(|account| account.value("price_per_1000").is_none())
                && self
                    .accounts()
                    .any(|account| account.provider().is_api() && account.provider() != provider);
            if rules.tariff().per_1000.is_none() || is_for_another {
                let whose = named.map(|account| format!(" for the account {:?}", account.name()));
                let problem = format!(
                    "the price of {provider} depends on the site, so a spend cap needs a worst \
                     case; set price_per_1000{} to the most that 1,000 requests can cost",
                    whose.unwrap_or_default()
                );
                return refuse(named.map(|account| account.section.line), problem);
            }
        }
        Ok(())
    }
}
