//! What an account has been billed above its profile's prices.
//!
//! The cause may be one site, or a parameter that the profile does not know, which costs as much
//! on every site. A cap must hold either way, so the next tries on all hosts reserve the surcharge
//! until the bills show that it is one host's own.

use serde::{Deserialize, Serialize};

use crate::profile::HostKey;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Surcharge {
    /// The most that a try has cost above its profile's worst case.
    credits: u64,
    reach: Spread,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Spread {
    #[default]
    Nowhere,
    /// One host has had a surcharge, and no other host has been billed since.
    Unknown(HostKey),
    /// One host has had a surcharge, and another has been billed the usual price since.
    OneHost(HostKey),
    ManyHosts,
}

impl Surcharge {
    /// Records a try whose bill is known, and was `excess` above its profile's worst case.
    pub(super) fn note(&mut self, host: HostKey, excess: u64) {
        self.credits = self.credits.max(excess);
        self.reach = match (self.reach, excess) {
            (Spread::Unknown(dear), 0) if dear != host => Spread::OneHost(dear),
            (Spread::Nowhere, 1..) => Spread::Unknown(host),
            (Spread::Unknown(dear) | Spread::OneHost(dear), 1..) if dear != host => {
                Spread::ManyHosts
            }
            (reach, _) => reach,
        };
    }

    /// What a try on any host reserves on top of its price.
    pub(super) fn on_any_host(self) -> Option<u64> {
        matches!(self.reach, Spread::Unknown(_) | Spread::ManyHosts).then_some(self.credits)
    }
}
