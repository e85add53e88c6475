//! Reads each kind of setting from text, and writes it as TOML.

use std::fmt::Debug;
use std::time::Duration;

use http::Method;

use super::options::quoted;
use super::tuning::{Preset, Ratio, RetryAfter, Size};
use crate::policy::Jitter;
use crate::types::{Money, decimal, parse_duration, parse_size, scaled, show_duration, show_size};

pub(super) trait Value: Debug + Sized {
    /// Whether a value may contain commas. A list of such values needs TOML's brackets.
    const MAY_HOLD_COMMAS: bool = false;

    /// Reads the value, or says what is wrong and what would do.
    fn read(text: &str) -> Result<Self, String>;

    /// Applies this value over that of a lower layer or an earlier setting.
    fn lay_over(self, lower: &mut Self) -> Result<(), String> {
        *lower = self;
        Ok(())
    }

    /// Writes the value as TOML. The default suits numbers and booleans, which Rust prints as TOML
    /// does.
    fn toml(&self) -> String {
        format!("{self:?}")
    }
}

fn not(text: &str, wanted: &str) -> String {
    format!("{text:?} is not {wanted}")
}

impl Value for bool {
    fn read(text: &str) -> Result<Self, String> {
        text.to_ascii_lowercase().parse().map_err(|_| not(text, "true or false"))
    }
}

impl Value for u64 {
    fn read(text: &str) -> Result<Self, String> {
        // TOML's integers are signed, and whatever is read must be writable again.
        let fits = |number: &u64| i64::try_from(*number).is_ok();
        text.parse().ok().filter(fits).ok_or_else(|| not(text, "a whole number, 0 or more"))
    }
}

impl Value for u32 {
    fn read(text: &str) -> Result<Self, String> {
        u64::read(text)?.try_into().map_err(|_| format!("{text} is too large"))
    }
}

/// The only `u16` values in a policy are HTTP statuses.
impl Value for u16 {
    fn read(text: &str) -> Result<Self, String> {
        let status = text.parse().ok().filter(|status| (100..=999).contains(status));
        status.ok_or_else(|| not(text, "an HTTP status"))
    }
}

impl Value for f64 {
    fn read(text: &str) -> Result<Self, String> {
        text.parse()
            .ok()
            .filter(|number: &f64| number.is_finite())
            .ok_or_else(|| not(text, "a number"))
    }
}

impl Value for Duration {
    fn read(text: &str) -> Result<Self, String> {
        parse_duration(text).map_err(|error| error.to_string())
    }

    fn toml(&self) -> String {
        format!("{:?}", show_duration(*self))
    }
}

impl Value for Size {
    fn read(text: &str) -> Result<Self, String> {
        parse_size(text).map(Self).map_err(|error| error.to_string())
    }

    fn toml(&self) -> String {
        format!("{:?}", show_size(self.0))
    }
}

impl Value for Money {
    fn read(text: &str) -> Result<Self, String> {
        text.parse().map_err(|why| format!("{text:?} is not an amount; {why}"))
    }

    fn toml(&self) -> String {
        quoted(&self.exact())
    }
}

impl Value for String {
    fn read(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            Err("it is empty; leave it out".to_owned())
        } else {
            Ok(text.to_owned())
        }
    }

    fn toml(&self) -> String {
        quoted(self)
    }
}

impl Value for Ratio {
    fn read(text: &str) -> Result<Self, String> {
        let whole = u64::from(Self::WHOLE);
        let millionths = match text.strip_suffix('%') {
            Some(percent) => scaled(percent.trim_end(), whole / 100),
            None => scaled(text, whole),
        };
        let ratio =
            millionths.filter(|&millionths| millionths <= whole).map(|part| Self(part as u32));
        ratio.ok_or_else(|| not(text, "a share up to 100%; write it like \"10%\" or 0.1"))
    }

    fn toml(&self) -> String {
        format!("\"{}%\"", decimal(self.0.into(), (Self::WHOLE / 100).into()))
    }
}

impl Value for Method {
    fn read(text: &str) -> Result<Self, String> {
        text.to_ascii_uppercase().parse().map_err(|_| not(text, "an HTTP method"))
    }

    fn toml(&self) -> String {
        format!("{:?}", self.as_str())
    }
}

impl<T: Value> Value for Option<T> {
    fn read(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("none") { Ok(None) } else { T::read(text).map(Some) }
    }

    fn toml(&self) -> String {
        self.as_ref().map_or_else(|| "\"none\"".to_owned(), T::toml)
    }
}

impl<T: Value> Value for Vec<T> {
    fn read(text: &str) -> Result<Self, String> {
        if T::MAY_HOLD_COMMAS {
            let list = text.parse::<toml::Value>().ok().and_then(|value| value.try_into().ok());
            let list: Vec<String> = list.unwrap_or_else(|| vec![text.to_owned()]);
            return list.iter().map(|item| T::read(item)).collect();
        }
        text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(T::read).collect()
    }

    fn toml(&self) -> String {
        format!("[{}]", self.iter().map(T::toml).collect::<Vec<_>>().join(", "))
    }
}

macro_rules! one_of {
    ($vis:vis $kind:ident { $($name:literal => $variant:ident),+ }) => {
        impl $kind {
            /// Every name that a policy file may give.
            $vis const NAMES: &[&str] = &[$($name),+];
        }

        impl Value for $kind {
            fn read(text: &str) -> Result<Self, String> {
                match text {
                    $($name => Ok(Self::$variant),)+
                    _ => Err(not(text, &format!("one of {}", Self::NAMES.join(", ")))),
                }
            }

            fn toml(&self) -> String {
                format!("{:?}", match self { $(Self::$variant => $name),+ })
            }
        }
    };
}

one_of!(pub Preset { "pay-per-success" => PayPerSuccess, "standard" => Standard, "sdk" => Sdk, "strict" => Strict });
one_of!(Jitter { "full" => Full, "equal" => Equal, "decorrelated" => Decorrelated, "none" => None });
one_of!(RetryAfter { "capped" => Capped, "full" => Full, "ignore" => Ignore });
