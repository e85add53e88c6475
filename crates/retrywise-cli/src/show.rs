//! Amounts and foreign text, as people read them.

use std::time::Duration;

use indicatif::{DecimalBytes, HumanCount};
use retrywise_core::{Cost, Time};

/// `12,345`
pub(crate) fn number(number: u64) -> String {
    HumanCount(number).to_string()
}

/// `1 try`, `1,200 tries`
pub(crate) fn count(count: u64, one: &str, many: &str) -> String {
    format!("{} {}", number(count), if count == 1 { one } else { many })
}

/// `512 B`, `1.50 MB`: decimal, as proxies bill.
pub(crate) fn bytes(bytes: u64) -> String {
    DecimalBytes(bytes).to_string()
}

/// `250ms`, `1.5s`, `2m 05s`, `1h 20m`
pub(crate) fn duration(duration: Duration) -> String {
    let millis = duration.as_millis();
    let (tenths, seconds) = ((millis + 50) / 100, (millis + 500) / 1000);
    if millis < 1000 {
        format!("{millis}ms")
    } else if tenths < 600 {
        format!("{}s", tenths as f64 / 10.0)
    } else if seconds < 3600 {
        format!("{}m {:02}s", seconds / 60, seconds % 60)
    } else {
        format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60)
    }
}

/// `2027-01-31`, by UTC.
pub(crate) fn day(time: Time) -> String {
    time.rfc_3339().map_or("9999-12-31".to_owned(), |text| text[..10].to_owned())
}

/// `2027-01-31 14:00 UTC`
pub(crate) fn moment(time: Time) -> String {
    time.rfc_3339()
        .map_or("never".to_owned(), |text| format!("{} {} UTC", &text[..10], &text[11..16]))
}

/// `5 credits`, `5 credits and perhaps 25 more`
pub(crate) fn credits(cost: Cost) -> String {
    let certain = count(cost.credits, "credit", "credits");
    match cost.credits_uncertain {
        0 => certain,
        more => format!("{certain} and perhaps {} more", number(more)),
    }
}

/// Columns of figures, set to the right, after a first column of names.
pub(crate) fn table(heading: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let heading = heading.iter().map(|&cell| cell.to_owned()).collect();
    let rows: Vec<Vec<String>> = [heading].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..rows[0].len()).filter_map(width).collect();
    let cell = |(column, text): (usize, &String)| match column {
        0 => format!("{text:<0$}", widths[0]),
        _ => format!("  {text:>0$}", widths[column]),
    };
    rows.iter().map(|row| row.iter().enumerate().map(cell).collect::<String>() + "\n").collect()
}

/// Whether a terminal would act on a character, or reorder the line around it.
pub(crate) fn steers(c: char) -> bool {
    c.is_control() && !matches!(c, '\n' | '\t')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The whole text, with an escape such as `\u{1b}` for each character that would steer a terminal.
pub(crate) fn plain(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if steers(c) { plain.extend(c.escape_default()) } else { plain.push(c) }
    }
    plain
}

/// A server's words as one short line that cannot steer a terminal.
pub(crate) fn foreign(text: &str) -> String {
    const LONGEST: usize = 300;
    let words = text.split(|c: char| c.is_whitespace() || steers(c));
    let mut line = words
        .filter(|word| !word.is_empty())
        .flat_map(|word| " ".chars().chain(word.chars()))
        .skip(1);
    let kept: String = line.by_ref().take(LONGEST).collect();
    if line.next().is_some() { kept + "…" } else { kept }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_round_into_the_next_unit() {
        let cases = [
            (999, "999ms"),
            (1000, "1s"),
            (1540, "1.5s"),
            (59_960, "1m 00s"),
            (4_800_000, "1h 20m"),
        ];
        for (millis, shown) in cases {
            assert_eq!(duration(Duration::from_millis(millis)), shown);
        }
    }

    #[test]
    fn uncertain_credits_are_shown_apart() {
        assert_eq!(credits(Cost::new(1, 0, 0)), "1 credit");
        assert_eq!(credits(Cost::new(1200, 25, 0)), "1,200 credits and perhaps 25 more");
    }
}
