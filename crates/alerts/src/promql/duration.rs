//! Durations as the fields of a rule take them. The parser's function differs: it refuses zero,
//! and takes a bare number.

use std::fmt::Write;

/// In milliseconds, and in the order in which they must be written.
const UNITS: [(&str, u64); 7] = [
    ("y", 365 * 86_400_000),
    ("w", 7 * 86_400_000),
    ("d", 86_400_000),
    ("h", 3_600_000),
    ("m", 60_000),
    ("s", 1000),
    ("ms", 1),
];

/// The seconds in a duration such as `1h30m`.
pub fn seconds(text: &str) -> Option<f64> {
    let mut units = UNITS.iter();
    let mut rest = if text == "0" { "" } else { Some(text).filter(|text| !text.is_empty())? };
    let mut total = 0_u64;
    while !rest.is_empty() {
        let (digits, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
        let unit;
        (unit, rest) = after.split_at(after.find(char::is_numeric).unwrap_or(after.len()));
        let (_, size) = units.find(|(name, _)| *name == unit)?;
        total = total.checked_add(digits.parse::<u64>().ok()?.checked_mul(*size)?)?;
    }
    Some(std::time::Duration::from_millis(total).as_secs_f64())
}

pub(crate) fn whole_seconds(seconds: f64) -> i64 {
    let duration = std::time::Duration::try_from_secs_f64(seconds.round()).unwrap_or_default();
    // Beyond a century nothing is replayed anyway, and sums of such times must not overflow.
    u32::try_from(duration.as_secs()).unwrap_or(u32::MAX).into()
}

/// Rounded to whole seconds.
pub fn display(seconds: f64) -> String {
    display_whole(whole_seconds(seconds))
}

pub(crate) fn display_whole(seconds: i64) -> String {
    let mut left = seconds.unsigned_abs();
    let mut text = String::new();
    for (name, size) in &UNITS[2..6] {
        let size = size / 1000;
        if left >= size {
            let _ = write!(text, "{}{name}", left / size);
            left %= size;
        }
    }
    if text.is_empty() { "0s".to_owned() } else { text }
}

/// What `5 min`, `1.5h` or `300` was meant to be.
pub(crate) fn intended(text: &str) -> Option<String> {
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number: f64 = number.trim().parse().ok()?;
    let size = match unit.strip_suffix('s').unwrap_or(unit) {
        _ if unit == "ms" => return None,
        "" | "sec" | "second" => 1.0,
        "m" | "min" | "minute" => 60.0,
        "h" | "hr" | "hour" => 3600.0,
        "d" | "day" => 86_400.0,
        "w" | "week" => 604_800.0,
        _ => return None,
    };
    (number * size >= 1.0).then(|| display(number * size))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_prometheus_reads() {
        for (text, expected) in [("0", 0.0), ("0s", 0.0), ("1h30m", 5400.0), ("1m500ms", 60.5)] {
            assert_eq!(seconds(text), Some(expected), "{text}");
        }
        for text in ["", "5", "5 m", "1.5h", "30m1h", "5M", "-5m", "m", "99999999999999y", "5m٣"] {
            assert_eq!(seconds(text), None, "{text}");
        }
    }

    #[test]
    fn guesses_what_was_meant() {
        for (text, meant) in [("5 min", "5m"), ("1.5h", "1h30m"), ("300", "5m"), ("2Days", "2d")] {
            assert_eq!(intended(text).as_deref(), Some(meant));
        }
        assert_eq!(intended("soon"), None);
    }
}
