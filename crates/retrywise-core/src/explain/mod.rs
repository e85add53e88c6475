//! What a policy would do, for `policy show` and `policy explain`. Nothing here sends.

mod forecast;
mod outcome;

pub use self::outcome::Explanation;
