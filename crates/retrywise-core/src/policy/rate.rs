//! A number of tries in a length of time.

use std::fmt;
use std::time::Duration;

use super::value::Value;
use crate::types::{check_time_unit, decimal, micros, parse_duration, scaled, show_duration};

const THOUSAND: u64 = 1000;
const LONGEST_GAP: Duration = Duration::from_secs(86_400);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rate {
    /// The tries in each `per`, in thousandths of a try.
    thousandths: u64,
    per: Duration,
    /// The time between two tries.
    pub(crate) gap: Duration,
}

impl Rate {
    fn parse(text: &str) -> Option<Self> {
        let (tries, per) = text.split_once('/')?;
        let thousandths = scaled(tries.trim(), THOUSAND).filter(|&count| count > 0)?;
        let per = per.trim();
        let one = if per.starts_with(char::is_alphabetic) { "1" } else { "" };
        let per = parse_duration(&format!("{one}{per}")).ok()?;
        let gap = Duration::from_micros(micros(per).checked_mul(THOUSAND)?.div_ceil(thousandths));
        (!gap.is_zero() && gap <= LONGEST_GAP).then_some(Self { thousandths, per, gap })
    }
}

impl Value for Rate {
    fn read(text: &str) -> Result<Self, String> {
        check_time_unit(text).map_err(|error| error.to_string())?;
        Self::parse(text).ok_or_else(|| {
            format!("{text:?} is not a rate of at least 1/d; write it like 2/s, 30/m or 100/10m")
        })
    }

    fn toml(&self) -> String {
        format!("\"{self}\"")
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = ["s", "m", "h", "d"];
        let unit =
            units.into_iter().find(|unit| parse_duration(&format!("1{unit}")) == Ok(self.per));
        let per = unit.map_or_else(|| show_duration(self.per), str::to_owned);
        write!(f, "{}/{per}", decimal(self.thousandths, THOUSAND))
    }
}
