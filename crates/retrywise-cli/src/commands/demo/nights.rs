//! The demo's last part: the same shops for a month, with the planner on a virtual clock.

use retrywise_lab::simulator::{Nights, Upkeep, World};

use crate::exit::Result;
use crate::{console, show};

const PRODUCTS: u32 = 2000;
const NIGHTS: u32 = 30;
const TARGET_PERCENT: f64 = 99.0;

/// Prints the month's bill and wrong rows, beside those of the usual ways to keep a table.
pub(super) fn compare() -> Result<()> {
    let history = World::Shops.history(PRODUCTS, NIGHTS, 0)?;
    console::say(format_args!(
        "Now the same shops for {NIGHTS} nights, on a virtual clock. About {:.0} products change each night.\n\
         A rotation fetches the pages that have waited longest.\n  \
         retrywise run --sitemap URL --out shop --escalate --schema product --keep-fresh {TARGET_PERCENT}%",
        history.changes_a_night(),
    ));
    let nights = Nights::replay(&history, TARGET_PERCENT / 100.0, None);
    let row = |(name, upkeep): (&str, Upkeep)| {
        vec![
            name.to_owned(),
            show::number((upkeep.credits * f64::from(NIGHTS)).round() as u64),
            format!("{:.0}", upkeep.wrong_rows),
            format!("{:.1}%", upkeep.fresh * 100.0),
        ]
    };
    let rows = [
        ("everything, every night", nights.everything),
        ("retrywise --keep-fresh", nights.planned),
        ("a rotation, on our credits", nights.rotation),
        ("a rotation, as fresh as ours", nights.rotation_as_fresh),
    ];
    let heading = ["", "the month's credits", "wrong rows a night", "fresh"];
    console::print(format!("\n{}\n", show::table(&heading, rows.map(row))))?;
    Ok(())
}
