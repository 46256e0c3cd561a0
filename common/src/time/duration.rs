//! Lengths of time, as people write them.

use std::ops::RangeInclusive;
use std::time::Duration;

const RANGE: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_hours(3650 * 24);

/// Reads a length of time, such as `500ms`, `1.5s` or `1h30m`.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let time = (!could_overflow(text)).then(|| humantime::parse_duration(text).ok());
    let time = time.flatten();
    // humantime reads `M` as months, but `30M` is more likely meant as minutes.
    if time.is_some() && text.contains('M') {
        return Err("expected a time, and M is ambiguous: write m for minutes, or d for days");
    }
    (time.filter(|time| RANGE.contains(time)))
        .ok_or("expected a time such as 500ms, 1.5s, 1h30m or 7d, from 1ms to 3650d")
}

/// Whether the numbers in a time could add up to 2^64 seconds, at which humantime panics. Smaller
/// ones cannot, even as years. The longest time that we take is smaller, even in milliseconds.
fn could_overflow(text: &str) -> bool {
    let number = |digits: &str| digits.replace(char::is_whitespace, "").parse::<f64>().ok();
    let numbers = text.split(char::is_alphabetic).filter_map(number);
    numbers.map(f64::abs).sum::<f64>() > 5e11
}
