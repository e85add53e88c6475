//! Plain values that every other module speaks in.

mod action;
mod cost;
mod failure;
mod identity;
mod money;
mod outcome;
mod report;
mod request;
pub mod secrets;
mod shape;
mod spelling;
mod text;
mod time;
mod units;
mod validators;
mod verdict;

pub use self::action::{Action, Attempt, Cause, Hold, Turn};
pub use self::cost::{Cost, Price};
pub use self::failure::Failure;
pub use self::identity::Identity;
pub use self::money::{Money, MoneyError, Tariff};
pub use self::outcome::Outcome;
pub(crate) use self::outcome::Seen;
pub use self::report::{Reason, Report, Try};
pub use self::request::{Request, RequestError};
pub(crate) use self::shape::{Product, Shape};
pub(crate) use self::spelling::standard_url;
pub(crate) use self::text::tidy;
pub use self::time::Time;
pub(crate) use self::time::micros;
pub use self::units::{UnitError, parse_duration, parse_size, show_duration, show_size};
pub(crate) use self::units::{check_time_unit, decimal, scaled};
pub use self::validators::{OldPage, Validators};
pub use self::verdict::{Charge, Fault, Fix, Verdict};
pub(crate) use self::verdict::{MISSING_SELECTOR, MISSING_TEXT, REDIRECTED_HOME};
pub(crate) use self::verdict::{Plan, Signal};
