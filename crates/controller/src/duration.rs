//! Durations as people write them in flags and specs.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

const MAX_DURATION: Duration = Duration::from_hours(24 * 3650);

/// Parses `500ms`, `90s`, `1h30m` or `7d`, from 0 to ten years.
pub fn parse(text: &str) -> Result<Duration, String> {
    if text.trim() == "0" {
        return Ok(Duration::ZERO);
    }
    let span = text.trim().parse::<Span>().ok();
    span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .and_then(|signed| Duration::try_from(signed).ok())
        .filter(|duration| *duration <= MAX_DURATION)
        .ok_or_else(|| "expected a duration such as 30s, 10m, 24h or 7d, up to 3650d".to_owned())
}

/// Like [`parse`], for a period or a deadline, where 0 makes no sense.
pub fn parse_positive(text: &str) -> Result<Duration, String> {
    Some(parse(text)?)
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| "must be longer than 0".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_people_write() {
        for (text, millis) in [("0", 0), ("500ms", 500), ("1h30m", 5_400_000), ("1d", 86_400_000)] {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn refuses_the_rest() {
        for text in ["", "60", "-5s", "1mo", "soon", "9999d"] {
            assert!(parse(text).is_err(), "{text}");
        }
        assert!(parse_positive("0s").is_err());
    }
}
