//! The waits and the worst case of one call, as the comments of a policy file.

use std::fmt::{self, Write};
use std::time::Duration;

use crate::call::Call;
use crate::policy::{RetryAfter, Rules, Tuning};
use crate::types::{Request, show_duration, show_size};

/// Retries past this many share one line.
const LISTED: u32 = 10;

impl Rules {
    /// [`to_toml`](Self::to_toml), with comments that give the wait before each retry and the worst
    /// case for one call: overall, and for each host with settings of its own. The request sets the
    /// method and the price; its host does not matter.
    pub fn to_annotated_toml(&self, request: &Request) -> String {
        let terms = self.provider().terms(request);
        self.write_toml(|scope| {
            let call = Call::on_terms(self.clone(), scope, terms.clone());
            let forecast = Forecast { rules: self, scope, call }.to_string();
            forecast.lines().fold(String::new(), |mut comments, line| {
                let _ = writeln!(comments, "# {line}");
                comments
            })
        })
    }
}

struct Forecast<'a> {
    rules: &'a Rules,
    scope: Option<usize>,
    call: Call,
}

impl Forecast<'_> {
    fn tuning(&self) -> &Tuning {
        self.rules.tuning(self.scope)
    }

    fn tries(&self) -> u64 {
        u64::from(self.tuning().retries) + 1
    }

    /// The longest time from the first try's start, if no other call delays this call. None if
    /// unbounded.
    fn longest(&self) -> Option<Duration> {
        let tuning = self.tuning();
        let by_count = match tuning.retry_after {
            _ if tuning.retries == 0 => Some(Duration::ZERO),
            RetryAfter::Full => None,
            RetryAfter::Capped | RetryAfter::Ignore => {
                let round = tuning.timeout.saturating_add(tuning.backoff.max_wait);
                Some(round.saturating_mul(tuning.retries))
            }
        };
        let last_start = by_count.into_iter().chain(tuning.time_limit).min()?;
        Some(last_start.saturating_add(tuning.timeout))
    }

    /// The most that a call can cost. A try that is known to be charged ends the call, so only
    /// uncertain tries add up.
    fn most_credits(&self) -> u64 {
        let price = self.call.terms.price.most;
        let paid = if self.call.resends_uncertain() { self.tries() } else { 1 };
        let affordable = self.rules.max_credits().and_then(|cap| cap.checked_div(price));
        price.saturating_mul(paid.min(affordable.unwrap_or(u64::MAX)))
    }

    fn write_rates(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rates = [("one host", self.tuning().rate), ("one account", self.tuning().account_rate)];
        let mut gaps = rates.into_iter().filter_map(|(whose, rate)| Some((whose, rate?.gap)));
        gaps.try_for_each(|(whose, gap)| {
            writeln!(
                f,
                "Gap between the tries of {whose}, on top of the worst case: {}",
                show_duration(gap)
            )
        })
    }

    fn write_waits(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tuning { retries, backoff, .. } = *self.tuning();
        let mut last = None;
        for n in 0..retries.min(LISTED) {
            let (low, high) = backoff.range(n, last);
            writeln!(f, "Wait before retry {}: {}", n + 1, range(low, high))?;
            last = Some(high);
        }
        if retries > LISTED {
            let (low, _) = backoff.range(LISTED, last);
            let (_, high) = backoff.range(retries - 1, Some(backoff.max_wait));
            writeln!(f, "Wait before each later retry: {}", range(low, high))?;
        }
        Ok(())
    }
}

impl fmt::Display for Forecast<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (provider, method) = (self.rules.provider(), &self.call.terms.method);
        let tries = count(self.tries(), "try", "tries");
        // An HTTP method has no line break, so it cannot escape the TOML comment.
        writeln!(f, "One {method} call with provider {provider}: at most {tries}")?;
        self.write_waits(f)?;
        self.write_rates(f)?;
        match self.longest().map(show_duration) {
            Some(longest) => writeln!(f, "Worst case in time: {longest} from the first try")?,
            None => writeln!(f, "Worst case in time: as long as Retry-After asks; set time_limit")?,
        }
        if provider.is_api() {
            let credits = |credits| count(credits, "credit", "credits");
            let (most, price) = (self.most_credits(), self.call.terms.price.most);
            writeln!(f, "Worst case in cost: {}, at up to {} a try", credits(most), credits(price))
        } else {
            let answer = show_size(self.rules.max_answer_bytes());
            writeln!(f, "Worst case in cost: the traffic of {tries}, each answer up to {answer}")
        }
    }
}

fn range(low: Duration, high: Duration) -> String {
    let shown = show_duration(low);
    if low == high { shown } else { format!("{shown} to {}", show_duration(high)) }
}

fn count(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
