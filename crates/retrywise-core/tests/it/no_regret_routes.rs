//! With `escalate`, a run gets at least the pages that it gets without, and pays little more than
//! someone who knew each URL's tier.

use proptest::proptest;
use rand::RngExt;
use rand::seq::IndexedRandom;
use retrywise_core::Reason;

use crate::rig::*;
use crate::shop::Guard::*;
use crate::shop::*;

/// What it may cost to learn about one shop: a few climbs to the dearest tier.
const TUITION: u64 = 250;

fn random_shops(seed: u64) -> Vec<Shop> {
    let mut rng = rng(seed);
    let shops = (0..rng.random_range(1..=3)).map(|n| {
        let guard = [Challenge, Refusal, BareWall, DressedWall, Shell, ScriptedPrice];
        let guard = *guard.choose(&mut rng).unwrap();
        let percent = *[0, 10, 50, 100].choose(&mut rng).unwrap();
        Shop {
            sold_out: rng.random_range(0..20),
            withdrawn: rng.random_range(0..5),
            has_markup: rng.random_bool(0.7),
            seed,
            ..Shop::new(&format!("h{n}"), rng.random_range(100..600)).guarded(guard, percent)
        }
    });
    shops.collect()
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn on_untidy_shops(seed: u64) {
        let shops = random_shops(seed);
        let (ours, plain) = (visit(RECIPE, &shops), visit(&RECIPE.replace("true", "false"), &shops));
        let (pages, credits) = (ours.count(Reason::Success), ours.credits());
        let priced: usize = shops.iter().map(Shop::priced).sum();
        let least: u64 = shops.iter().map(Shop::least).sum();
        let figures = format!("{pages} of {priced} pages for {credits} against {least}: {shops:?}");

        assert!(pages >= plain.count(Reason::Success) && pages + shops.len() >= priced, "{figures}");
        // Where only some URLs are guarded, each must first be tried at the cheapest tier.
        assert!(credits <= least * 115 / 100 + TUITION * shops.len() as u64, "{figures}");
    }
}
